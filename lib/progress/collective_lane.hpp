#pragma once

#include <functional>

#include "algorithms/decision.hpp"
#include "executor/executor.hpp"
#include "progress/call_log.hpp"
#include "progress/lane.hpp"

namespace convoke {

struct CollectiveTask : Task {
  const Algorithm* algorithm = nullptr;  // null in a refused call, which only takes its turn
  Binding binding;
  Reduction reduction;
  // Runs before the call is seen to end, and may fail it.
  std::function<void(const Call&)> on_success;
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

  void begin(CollectiveTask& task);
  void end(CollectiveTask& task);
  void for_each_awaited(auto visit) const;
  bool halt_if_peer_has_gone(const Task& task);
  void report(const CollectiveTask& task, const ForeignMessage& message);

  PlanCache plans_;
  Executor executor_;
  bool running_ = false;  // the front task has begun
  Counter calls_made_;
  CallLog calls_;
};

}  // namespace convoke
