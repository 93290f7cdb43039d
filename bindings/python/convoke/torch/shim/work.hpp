// What PyTorch's caller holds. The operations go on if it is dropped.
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "operation.hpp"
#include "versions.hpp"

namespace convoke::pytorch {

// It stands for one operation, or for all that were coalesced.
using Operations = c10::SmallVector<std::shared_ptr<Operation>, 1>;

class Work final : public c10d::Work {
 public:
  Work(int rank, c10d::OpType type, uint64_t sequence, Operations operations)
      : c10d::Work(rank, type), sequence_(sequence), operations_(std::move(operations)) {}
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
  const uint64_t sequence_;
  const Operations operations_;

  // Only the flight recorder asks hasFutureResult, which it does just before getFutureResult.
  mutable bool is_asked_by_recorder_ = false;
};

}  // namespace convoke::pytorch
