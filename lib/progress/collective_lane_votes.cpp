// The figures that ranks agree on before a long call, since they set the order of its messages.
//
// The window follows the group's longest round trip. Before their first long call, ranks on several
// hosts make one small allreduce to connect, and a second to share what their connections show.
//
// A GPU needs far wider tiles than a CPU, yet where one rank's buffers live must not change what
// the others expect on the wire. So before each long call among ranks that may all have GPUs, each
// names the widest tile that it can take, or 0, and the least counts.
#include "base/log.hpp"
#include "progress/collective_lane.hpp"

namespace convoke {

void CollectiveLane::begin_with_votes(CollectiveTask& task) {
  if (task.may_be_long && !round_trip_) return start_vote(task, Phase::connecting, 0, CONVOKE_MAX);
  if (task.votes_on_tiles)
    return start_vote(task, Phase::vote_on_tiles, widest_tile(task), CONVOKE_MIN);
  start_call(task, 0);
}

bool CollectiveLane::advance_with_votes(CollectiveTask& task) {
  const bool moved = executor_.advance();
  if (phase_ == Phase::call || !executor_.finished()) return pump_gpu() || moved;
  end_vote(task);
  return true;
}

void CollectiveLane::end_vote(CollectiveTask& task) {
  if (phase_ == Phase::connecting) {
    const auto nanoseconds = std::chrono::nanoseconds(longest_round_trip_).count();
    start_vote(task, Phase::vote_on_round_trip, nanoseconds, CONVOKE_MAX);
  } else if (phase_ == Phase::vote_on_round_trip) {
    round_trip_ = std::chrono::nanoseconds(vote_);
    log(CONVOKE_LOG_DEBUG, "rank {} sizes its windows for a round trip of {} us", setup_.rank,
        vote_ / 1000);
    plans_.clear();
    begin_with_votes(task);
  } else {
    start_call(task, vote_);
  }
}

void CollectiveLane::start_call(CollectiveTask& task, size_t agreed_tile) {
  phase_ = Phase::call;
  executor_.count_traffic(true);
  fetch_factor(task.reduction);
  const Plan& plan = plan_of(task);
  executor_.start(plan, task.binding, task.reduction, task.signature(),
                  set_up_gpu(task, plan, agreed_tile));
}

void CollectiveLane::start_vote(const CollectiveTask& task, Phase phase, uint64_t own_vote,
                                convoke_op op) {
  phase_ = phase;
  executor_.count_traffic(false);
  vote_ = own_vote;
  vote_count_ = {.dtype = CONVOKE_UINT64,
                 .element_size_log2 = 3,
                 .kernel = find_reduce_kernel(CONVOKE_UINT64, op)};
  const CallBuffer buffer{
      .data = reinterpret_cast<std::byte*>(&vote_), .bytes = sizeof vote_, .longest = sizeof vote_};
  const Binding binding{buffer, buffer};
  const Algorithm& allreduce = decisions_.choose(Operation::allreduce, sizeof vote_, false);
  executor_.start(plans_.find({&allreduce}, binding), binding, vote_count_,
                  mix(task.signature(), static_cast<uint64_t>(phase)));
}

}  // namespace convoke
