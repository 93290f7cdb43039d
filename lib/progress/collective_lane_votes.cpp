// Before a long call, ranks agree on the window and the tile size, since those set the order of its
// messages. Each agreement is a small allreduce, called a vote.
//
// The window follows the group's longest round trip. Before their first long call, ranks on several
// hosts make one small allreduce to connect, and a second to share what their connections show.
//
// A GPU needs far wider tiles than a CPU, yet where one rank's buffers live must not change what
// the others expect on the wire. So before each long call among ranks that may all have GPUs, each
// votes for the widest tile that it can take, and the minimum wins. A job that uses only the CPUs
// of GPU hosts would pay for that in every long call, so it votes less and less often.
#include "base/log.hpp"
#include "progress/collective_lane.hpp"

namespace convoke {
namespace {

// A vote on tiles is a width in bytes, or one of these.
constexpr uint64_t kHasNeverUsedGpu = 0;
constexpr uint64_t kNoWideTiles = 1;

// A job that turns to its GPUs late has at most this many calls in narrow tiles.
constexpr uint64_t kMostSkippedVotes = 256;

}  // namespace

void CollectiveLane::begin_with_votes(CollectiveTask& task) {
  if (task.may_be_long && !round_trip_) return start_vote(task, Phase::connecting, 0, CONVOKE_MAX);
  if (task.votes_on_tiles) {
    if (tile_votes_to_skip_ == 0) {
      return start_vote(task, Phase::vote_on_tiles, vote_on_tiles(task), CONVOKE_MIN);
    }
    --tile_votes_to_skip_;
  }
  start_call(task, 0);
}

// This looks only at calls that have begun. How many later ones are queued depends on timing, which
// must not change a vote.
uint64_t CollectiveLane::vote_on_tiles(const CollectiveTask& task) {
  log(CONVOKE_LOG_DEBUG, "rank {} votes on the tiles of {}", setup_.rank, describe(task.call));
  has_used_gpu_ = has_used_gpu_ || (task.gpu && task.gpu->workspace);
  return has_used_gpu_ ? std::max<uint64_t>(widest_tile(task), kNoWideTiles) : kHasNeverUsedGpu;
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
    if (vote_ == kHasNeverUsedGpu) {
      tile_votes_to_skip_ = std::min(long_calls_without_gpus_ / 4, kMostSkippedVotes);
      long_calls_without_gpus_ += 1 + tile_votes_to_skip_;
    }
    start_call(task, vote_ > kNoWideTiles ? vote_ : 0);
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
