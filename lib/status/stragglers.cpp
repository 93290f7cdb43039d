// Finds ranks that compute slowly. Where ranks keep in step, each step takes equally long on all of
// them. A slow link then lengthens every rank's calls alike, but a straggler is the rank whose
// calls are short, since it arrives last. That tells it from the ranks that only pass its delay on.
#include <algorithm>

#include "base/text.hpp"
#include "status/verdict.hpp"

namespace convoke::status {
namespace {

// Small calls that never wait are not timed, so a rank that makes nothing else seems to compute.
constexpr Duration kLongestUntimedCall = std::chrono::microseconds(20);

// A little under kLeastLostShare, since a rank's waits are spread over several peers.
constexpr double kLeastWaitForOne = 0.75 * kLeastLostShare;

// For each rank, those that have waited long for it.
std::vector<std::vector<int>> find_waiters(const Report& report) {
  std::vector<std::vector<int>> waiters(report.size());
  for (int rank = 0; rank < report.size(); ++rank) {
    const Sample* sample = report.sample_of(rank);
    if (sample == nullptr) continue;
    std::map<MemberId, Duration> waits = sample->waited_for;
    for (const MemberId peer : sample->waiting_for) waits[peer] += sample->stalled_for;
    for (const auto& [peer, time] : waits) {
      if (report.has_rank(peer) && sample->share(time) >= kLeastWaitForOne)
        waiters[peer].push_back(rank);
    }
  }
  return waiters;
}

// Whether each rank waits for one of these, directly or through others.
std::vector<bool> find_held_up(std::vector<int> ranks,
                               const std::vector<std::vector<int>>& waiters) {
  std::vector<bool> is_held_up(waiters.size());
  for (size_t i = 0; i < ranks.size(); ++i) {
    for (const int waiter : waiters[ranks[i]]) {
      if (!is_held_up[waiter]) ranks.push_back(waiter);
      is_held_up[waiter] = true;
    }
  }
  return is_held_up;
}

}  // namespace

std::optional<Verdict> find_stragglers(const Report& report) {
  const std::vector<std::vector<int>> waiters = find_waiters(report);
  const auto computing = [&](int rank) { return report.sample_of(rank)->computing_share(); };

  std::vector<int> active;
  std::vector<double> shares;
  for (int rank = 0; rank < report.size(); ++rank) {
    const Sample* sample = report.sample_of(rank);
    if (sample == nullptr || (sample->calls == 0 && !sample->is_in_call && waiters[rank].empty()))
      continue;
    active.push_back(rank);
    shares.push_back(computing(rank));
  }
  const double usual = median(std::move(shares));

  std::vector<int> stragglers;
  std::vector<int> others;
  for (const int rank : active) {
    const Sample& sample = *report.sample_of(rank);
    const bool has_time_between_calls =
        computing(rank) >= sample.per_second(sample.calls) * seconds_in(kLongestUntimedCall);
    if (computing(rank) - usual >= kLeastLostShare && has_time_between_calls) {
      stragglers.push_back(rank);
    } else {
      others.push_back(rank);
    }
  }
  if (stragglers.empty()) return std::nullopt;
  std::ranges::stable_sort(stragglers, std::greater(), computing);

  // A rank's calls are also short if it runs ahead, as the root of a broadcast may, or has other
  // work. So only the time of ranks that really wait for it counts as lost.
  const std::vector<bool> is_held_up = find_held_up(stragglers, waiters);
  std::vector<double> waits_of_others;
  waits_of_others.reserve(others.size());
  for (const int rank : others) {
    waits_of_others.push_back(is_held_up[rank] ? report.sample_of(rank)->waiting_share() : 0);
  }
  const double worst = computing(stragglers.front());
  const double lost = std::min(worst - usual, median(std::move(waits_of_others)));
  if (lost < least_lost_share(seconds_in(report.sample_of(stragglers.front())->span)))
    return std::nullopt;
  const bool is_one = stragglers.size() == 1;
  return Verdict{
      CONVOKE_HEALTH_STRAGGLER,
      text("{} {} slowly, and the others wait {} of their time for {}", report.name(stragglers),
           is_one ? "computes" : "compute", percent(lost), is_one ? "it" : "them"),
      lost, stragglers};
}

}  // namespace convoke::status
