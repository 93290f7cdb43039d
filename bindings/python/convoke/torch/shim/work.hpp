// What PyTorch's caller holds. The operations go on if it is dropped.
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "operation.hpp"
#include "versions.hpp"

namespace convoke::pytorch {

class Work final : public c10d::Work {
 public:
  // The outputs are kept here, so that an operation on a stream need not keep them to its end.
  struct Part {
    std::shared_ptr<Operation> operation;
    Tensors outputs;
  };
  using Parts = c10::SmallVector<Part, 1>;  // one, or all that were coalesced

  Work(int rank, c10d::OpType type, uint64_t sequence, Parts parts)
      : c10d::Work(rank, type), sequence_(sequence), parts_(std::move(parts)) {}
  ~Work() override;

  bool wait(Milliseconds timeout) override;
  void synchronize() override;
  bool isCompleted() override;
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override;
  int sourceRank() const override;
  Tensors result() override;
  Future getFuture() override;
  Future getFutureResult() override;
#if CONVOKE_TORCH_SINCE(2, 16)
  bool hasFutureResult() const override { return is_asked_by_recorder_ = true; }
#endif
  void abort() override;
  uint64_t getSequencenumber() const override { return sequence_; }

 private:
  Future future_on_stream();
  Future future_on_host();

  const uint64_t sequence_;
  const Parts parts_;

  // Only the flight recorder asks hasFutureResult, which it does just before getFutureResult.
  mutable bool is_asked_by_recorder_ = false;
};

}  // namespace convoke::pytorch
