// Follows who waits for whom, from the call that has stalled longest to the ranks that it needs.
#include <algorithm>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "status/verdict.hpp"

namespace convoke::status {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStalled = 1s;
constexpr Duration kStuck = 2s;

std::vector<int> ranks_where(const Report& report, auto predicate) {
  std::vector<int> ranks;
  for (int rank = 0; rank < report.size(); ++rank) {
    if (predicate(rank)) ranks.push_back(rank);
  }
  return ranks;
}

Duration stall_of(const RankReport& rank) {
  return rank.sample && !rank.sample->waiting_for.empty() ? rank.sample->stalled_for : Duration{};
}

// Whether each rank is awaited, directly or through others, by one that has stalled so long.
std::vector<bool> find_awaited(const Report& report, Duration least) {
  std::vector<bool> awaited(report.size());
  std::vector<int> waiters =
      ranks_where(report, [&](int rank) { return stall_of(report.ranks[rank]) >= least; });
  while (!waiters.empty()) {
    const Sample* waiter = report.sample_of(waiters.back());
    waiters.pop_back();
    if (waiter == nullptr) continue;
    for (const MemberId peer : waiter->waiting_for) {
      if (!report.has_rank(peer) || awaited[peer]) continue;
      awaited[peer] = true;
      waiters.push_back(peer);
    }
  }
  return awaited;
}

bool has_missed_heartbeats(const Report& report, int silent) {
  return std::ranges::any_of(report.ranks, [&](const RankReport& rank) {
    return rank.sample &&
           std::ranges::count(rank.sample->quiet_peers, silent, &QuietPeer::member) > 0;
  });
}

// Describes those of the ranks that are in the same state as the first.
std::string describe_culprits(const Report& report, std::vector<int> ranks) {
  const convoke_rank_state state = report.ranks[ranks.front()].state;
  std::erase_if(ranks, [&](int rank) { return report.ranks[rank].state != state; });
  const char* is = ranks.size() == 1 ? "is" : "are";
  const char* has = ranks.size() == 1 ? "has" : "have";
  switch (state) {
    case CONVOKE_RANK_STOPPED:
      return text("{} {} stopped", report.name(ranks), is);
    case CONVOKE_RANK_UNREACHABLE:
      return text("{} {} unreachable", report.name(ranks), is);
    case CONVOKE_RANK_DEAD:
      return text("{} {} died", report.name(ranks), has);
    case CONVOKE_RANK_LEFT:
      return text("{} {} left", report.name(ranks), has);
    default:
      return text("{} {} alive but {} not made the call", report.name(ranks), is, has);
  }
}

}  // namespace

std::optional<StuckCall> find_stuck_call(const Report& report) {
  if (report.ranks.empty()) return std::nullopt;
  const RankReport& longest = *std::ranges::max_element(report.ranks, {}, stall_of);
  const Duration stall = stall_of(longest);
  const auto stuck = [&](const std::string& cause) {
    return text("the job is stuck in {}, for {:.0f} s so far: {}",
                parse::printable(longest.sample->call), seconds_in(stall), cause);
  };

  // The survey has been waiting for these since the others answered, so any wait for them is long
  // by now.
  const std::vector<int> silent =
      ranks_where(report, [&](int rank) { return report.ranks[rank].is_silent(); });
  if (!silent.empty()) {
    const std::vector<bool> awaited = find_awaited(report, Duration(1));
    const std::vector<int> needed = ranks_where(
        report, [&](int rank) { return awaited[rank] && report.ranks[rank].is_silent(); });
    const std::string cause = describe_culprits(report, silent);
    const bool holds_up = !needed.empty() && stall >= kStalled;
    return StuckCall{{.health = CONVOKE_HEALTH_STUCK,
                      .message = holds_up ? stuck(cause) : cause,
                      .waiting_for = needed.empty() ? needed : silent},
                     has_missed_heartbeats(report, silent.front())};
  }

  if (stall < kStalled) return std::nullopt;
  const std::vector<bool> awaited = find_awaited(report, kStalled);
  StuckCall found{{.health = CONVOKE_HEALTH_STUCK}};
  std::vector<int>& needed = found.verdict.waiting_for;
  needed = ranks_where(report, [&](int rank) {
    return awaited[rank] &&
           (report.sample_of(rank) == nullptr || !report.sample_of(rank)->is_in_call);
  });
  if (!needed.empty()) {
    found.is_certain = stall >= kStuck;
    if (found.is_certain) found.verdict.message = stuck(describe_culprits(report, needed));
    return found;
  }

  // Every rank that is needed is in a call. If none of those makes progress, they are deadlocked.
  needed = ranks_where(report, [&](int rank) { return awaited[rank]; });
  const auto moves = [&](int rank) { return stall_of(report.ranks[rank]) < kStuck; };
  if (needed.empty() || std::ranges::any_of(needed, moves)) return std::nullopt;
  found.verdict.message =
      stuck(report.name(needed) + " wait for each other, or their data does not arrive");
  return found;
}

}  // namespace convoke::status
