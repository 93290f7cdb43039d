#pragma once

#include <functional>

#include "algorithms/decision.hpp"
#include "executor/executor.hpp"
#include "progress/call_log.hpp"
#include "progress/lane.hpp"

namespace convoke {

struct CollectiveTask : Task {
  bool involves_gpus() const { return gpu || poll_algorithm != nullptr; }

  // Readies a blocking call's task, which has succeeded, to run again.
  void rewind() {
    last_run = call.sequence;
    started = {};
    done = false;
  }

  bool follows_itself() const { return last_run != 0 && last_run + 1 == call.sequence; }
  uint64_t signature() const { return mix(fingerprint, call.sequence); }

  const Algorithm* algorithm = nullptr;       // null in a refused call, which only takes its turn
  const Algorithm* poll_algorithm = nullptr;  // an allreduce, if ranks first agree on their tiles
  Binding binding;
  Reduction reduction;
  // Runs before the call is seen to end, and may fail it.
  std::function<void()> on_success;

  uint64_t last_run = 0;     // its sequence number then, if it has been rewound
  uint64_t fingerprint = 0;  // its call's, from the time that it first begins
};

// Runs collectives one at a time, in the order made.
class CollectiveLane final : public Lane {
 public:
  CollectiveLane(const LaneSetup& setup, const DecisionTable& decisions)
      : Lane(setup, LaneId::collectives, decisions.largest_tile_bytes()),
        plans_(
            setup.rank, setup.size,
            [&decisions](const Algorithm& algorithm) { return decisions.tile_bytes(algorithm); },
            &decisions.shape()),
        executor_(links_) {}

  // Uses up the sequence number of a call that was refused.
  void skip_turn(Operation operation);

  // Any thread may read these.
  const CallLog& calls() const { return calls_; }
  uint64_t calls_made() const { return calls_made_.value(); }

 private:
  void admit(Task& task) override;
  bool advance() override;
  void list_waits(const Task& task, std::vector<int>& ranks) const override;
  void list_senders(std::vector<int>& peers) const override;
  bool waits_for_other_cpus(int cpu) const override;

  const Plan& plan_of(const CollectiveTask& task) {
    return plans_.find({task.algorithm, task.call.root, task.reduction.scale_kernel != nullptr});
  }
  void begin(CollectiveTask& task);
  void begin_afresh(CollectiveTask& task);
  void end(CollectiveTask& task);
  void for_each_awaited(auto visit) const;
  bool halt_if_peer_has_gone(const Task& task);
  void report(const CollectiveTask& task, const ForeignMessage& message);

  // collective_lane_gpu.cpp
  void begin_with_gpus(CollectiveTask& task, const Plan& plan);
  void start_after_poll(CollectiveTask& task);
  DeviceRun set_up_gpu(const CollectiveTask& task, const Plan& plan);
  bool advance_with_gpus(CollectiveTask& task);
  bool end_with_gpus();  // false while the GPU or a peer is still at work
  void list_borrowers(std::vector<int>& ranks) const;

  struct Poll {
    bool open = false;
    uint64_t tile_bytes = 0;
    Binding binding;
    Reduction minimum;
  };

  PlanCache plans_;
  Executor executor_;
  bool running_ = false;  // the front task has begun
  Poll poll_;
  Counter calls_made_;
  CallLog calls_;
};

}  // namespace convoke
