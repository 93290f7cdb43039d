// Convoke as a c10d::Backend. Where PyTorch has renamed a method, this overrides the older name,
// to which the newer one forwards.
#pragma once

#include <set>

#include "gloo_decoy.hpp"
#include "versions.hpp"
#include "work.hpp"

namespace convoke::pytorch {

using WorkPtr = c10::intrusive_ptr<c10d::Work>;
using BackendPtr = c10::intrusive_ptr<c10d::Backend>;
using TensorLists = std::vector<Tensors>;
using Splits = std::vector<int64_t>;

class Backend final : public GlooDecoy {
 public:
  // A group without a communicator can only be reconfigured.
  Backend(Setup setup, StorePtr store, std::shared_ptr<Group> group, int rank, int size,
          Milliseconds timeout);
  ~Backend() override;

  // The group: backend.cpp.
  const std::string getBackendName() const override { return setup_.backend_name; }
  OptionsPtr getBackendOptions() override;
  void setTimeout(Milliseconds timeout) override { timeout_ = timeout; }
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return collectives_; }
  c10d::ErrorType getError() override;
  void abort() override { group()->abort(); }
  void shutdown() override;

  // Other groups: regroup.cpp.
  // With a bound device, PyTorch would expect methods that only its NCCL backend has.
  bool supportsSplitting() const override { return !bound_device_id_; }
  BackendPtr split(const StorePtr& store, const std::vector<int>& ranks,
                   const OptionsPtr& options) override;
  BackendPtr merge(const StorePtr& store, const OptionsPtr& options, const int& rank,
                   const int& size) override;
#if CONVOKE_TORCH_SINCE(2, 10)
  bool supportsShrinking() const override { return true; }
  BackendPtr shrink(const std::vector<int64_t>& excluded, int flags,
                    const OptionsPtr& options) override;
#endif
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return true; }
  c10d::ReconfigureHandle get_reconfigure_handle() const override;
  WorkPtr reconfigure(const c10d::ReconfigureOptions& options) override;
#endif

  // Tensors on the CPU that the host's other ranks read and write in place.
  bool supportsTensorAlloc(c10::DeviceIndex device) override { return device < 0; }
  at::Tensor allocateTensor(long size, at::TensorOptions options) override;

  // PyTorch's interface lacks these, so the Python package offers them.
  bool agree(bool ok);
  std::vector<int> ranks_at_fault() const;
  // Waits for pending collectives, and for messages that a stream waits for. Throws a failure that
  // the program has not seen.
  void check() const;

  // supportsCoalescing stays false, so that batch_isend_irecv gives one Work for each message.
  void startCoalescing() override;
  WorkPtr endCoalescing() override;

  // Reductions: reductions.cpp and sparse.cpp.
  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override;
  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  WorkPtr reduce_scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ReduceScatterOptions& options) override;
  WorkPtr _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override;
  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override;

  // Collectives that only move data: moves.cpp.
  WorkPtr barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool wait_for_all) override;
  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  WorkPtr allgather(TensorLists& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override;
  WorkPtr _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override;
  WorkPtr gather(TensorLists& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override;
  // It overrides only in the versions that have it.
  WorkPtr gather_into_tensor(at::Tensor& output, at::Tensor& input,
                             const c10d::GatherOptions& options);
  WorkPtr scatter(Tensors& outputs, TensorLists& inputs,
                  const c10d::ScatterOptions& options) override;
  WorkPtr alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override;
  WorkPtr alltoall_base(at::Tensor& output, at::Tensor& input, Splits& output_splits,
                        Splits& input_splits, const c10d::AllToAllOptions& options) override;

  // Messages: messages.cpp.
  WorkPtr send(Tensors& tensors, int destination, int tag) override;
  WorkPtr recv(Tensors& tensors, int source, int tag) override;
  WorkPtr recvAnysource(Tensors& tensors, int tag) override;

 private:
  friend class Call;

  std::shared_ptr<Group> group() const;
  bool stands_in_for_gloo() const { return group()->stands_in_for_gloo(); }
  Milliseconds timeout_in(const OptionsPtr& options) const;
  BackendPtr backend_for(std::shared_ptr<Group> group, StorePtr store, Milliseconds timeout) const;
  WorkPtr receive(Tensors& tensors, std::optional<int> source, int tag);
  void note(const Work::Part& part);

  const Setup setup_;
  std::atomic<Milliseconds> timeout_;
  std::atomic<uint64_t> collectives_ = 0;

  mutable std::mutex mutex_;
  std::shared_ptr<Group> group_;  // reconfigure replaces it
  StorePtr store_;                // where reconfigure meets; null after shutdown
  std::set<int64_t> used_uuids_;
  mutable std::string handle_;  // made when it is first asked for
  std::optional<Work::Parts> coalesced_;
};

}  // namespace convoke::pytorch
