#pragma once

#include <functional>
#include <set>

#include "algorithms/decision.hpp"
#include "executor/executor.hpp"
#include "progress/call_log.hpp"
#include "progress/kernel_group.hpp"
#include "progress/lane.hpp"

namespace convoke {

struct CollectiveTask final : Task {
  bool involves_gpus() const { return gpu || votes_on_tiles; }

  std::string_view algorithm_name() const override {
    return algorithm != nullptr ? algorithm->name : kernels != nullptr ? KernelGroup::kName : "";
  }

  bool may_begin() const override {
    return kernels != nullptr ? !kernels->awaited_ranks().empty() : Task::may_begin();
  }

  std::vector<std::span<std::byte>> outputs() const override;

  // Readies a blocking call's task, which has succeeded, to run again.
  void rewind() {
    last_run = call.sequence;
    started = {};
    done = false;
  }

  // True if this task was also the lane's previous call.
  bool follows_itself() const { return last_run != 0 && last_run + 1 == call.sequence; }
  uint64_t signature() const { return mix(fingerprint, call.sequence); }

  const Algorithm* algorithm = nullptr;  // null in a refused call, which only takes its turn
  bool may_be_long = false;              // worth a vote on the window; equal on all ranks
  bool votes_on_tiles = false;           // since every rank may have its buffers on a GPU
  int rank = 0;
  const KernelGroup* kernels = nullptr;  // set instead of the algorithm, if it runs as one kernel
  uint64_t ticket = 0;                   // of that kernel
  Binding binding;
  Reduction reduction;
  // Runs before the call is seen to end, and may fail it.
  std::function<void()> on_success;

  uint64_t last_run = 0;     // its sequence number then, if it has been rewound
  uint64_t fingerprint = 0;  // of `call`; set when the task first begins
};

// Runs collectives one at a time, in the order made.
class CollectiveLane final : public Lane {
 public:
  CollectiveLane(const LaneSetup& setup, const DecisionTable& decisions);

  // Uses up the sequence number of a call that was refused, so that later calls keep the same
  // numbers as on the other ranks.
  void skip_turn(Operation operation);

  // Allocates the GPU buffers for the task's peers. It may call the driver, so the program's thread
  // must call it, before queueing the task.
  void reserve_workspace(const CollectiveTask& task);

  // Any thread may read these.
  const CallLog& calls() const { return calls_; }
  uint64_t calls_made() const { return calls_made_.value(); }

 private:
  void admit(Task& task) override;
  bool advance() override;
  void list_waits(const Task& task, std::vector<int>& ranks) const override;
  void list_senders(std::vector<int>& peers) const override;
  bool waits_for_other_cpus(int cpu) const override;

  // Ranks may have to agree on some figures before a call can run. Each vote is a small allreduce.
  enum class Phase : uint8_t { connecting, vote_on_round_trip, vote_on_tiles, call };

  const Plan& plan_of(const CollectiveTask& task) {
    const bool scaled = task.reduction.scale_kernel != nullptr;
    return plans_.find({task.algorithm, task.call.root, scaled}, task.binding);
  }
  void begin(CollectiveTask& task);
  void begin_afresh(CollectiveTask& task);
  void prepare_asynchronous(CollectiveTask& task);
  void end(CollectiveTask& task);
  bool watch_kernels();
  void for_each_awaited(auto visit) const;
  bool halt_if_peer_has_gone(const Task& task);
  void report(const CollectiveTask& task, const ForeignMessage& message);

  // collective_lane_votes.cpp
  void begin_with_votes(CollectiveTask& task);
  bool advance_with_votes(CollectiveTask& task);
  void end_vote(CollectiveTask& task);
  uint64_t vote_on_tiles(const CollectiveTask& task);
  void start_call(CollectiveTask& task, size_t agreed_tile);
  void start_vote(const CollectiveTask& task, Phase phase, uint64_t own_vote, convoke_op op);

  // collective_lane_gpu.cpp
  void guard_operator(CollectiveTask& task);
  convoke_status call_operator(const void* left, const void* right, void* out, size_t count,
                               convoke_dtype dtype);
  void fetch_factor(Reduction& reduction);
  size_t widest_tile(const CollectiveTask& task);
  DeviceRun set_up_gpu(const CollectiveTask& task, const Plan& plan, size_t agreed_tile);
  bool pump_gpu();
  bool end_with_gpus();  // false while the GPU or a peer is still at work
  void list_unsettled_peers(std::vector<int>& ranks) const;

  // Calls of at least this many elements are always timed, since reading the clock adds little to
  // them.
  const uint64_t least_timed_count_ = setup_.trace ? 0 : 16384;

  const DecisionTable& decisions_;
  std::optional<Duration> round_trip_;  // the group's longest, once the ranks have agreed on it
  PlanCache plans_;
  Executor executor_;
  bool running_ = false;  // the front task has begun
  Phase phase_ = Phase::call;
  uint64_t vote_ = 0;
  Reduction vote_count_;
  Counter calls_made_;
  CallLog calls_;

  bool has_used_gpu_ = false;
  uint64_t long_calls_without_gpus_ = 0;  // those before every rank had used one
  uint64_t tile_votes_to_skip_ = 0;
  uint64_t last_watched_ = 0;  // the sequence number of a call that runs as one kernel
  std::pair<convoke_reduce_fn, void*> users_operator_;
  AlignedBuffer operator_copies_;
  std::mutex reserving_;
  std::set<PlanCache::Key> reserved_for_;
};

}  // namespace convoke
