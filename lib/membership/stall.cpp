// Follows who waits for whom, to the ranks that hold a call up.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "membership/root_cause.hpp"

namespace convoke::membership {
namespace {

class Stall {
 public:
  Stall(const Snapshot& snapshot, int reporter, const FailureReport& report)
      : snapshot_(snapshot), roster_(snapshot.roster), reporter_(reporter), report_(report) {}

  Error explain() const {
    const std::vector<int> culprits = find_culprits();
    if (culprits.empty()) {
      return {CONVOKE_ERROR_TIMEOUT, text("{} on {} has not finished, though no rank holds it up",
                                          describe(report_.call), roster_.name(reporter_))};
    }
    const bool lost =
        std::ranges::any_of(culprits, [&](int rank) { return snapshot_.at(rank).is_gone(); });
    const std::string causes = describe_ranks(
        roster_, culprits, [&](int rank, bool plural) { return describe_rank(rank, plural); });
    return {lost ? CONVOKE_ERROR_PEER_LOST : CONVOKE_ERROR_TIMEOUT,
            causes + describe_waiters(culprits), culprits};
  }

 private:
  uint64_t sequence() const { return report_.call.sequence; }
  bool is_collective() const { return sequence() != 0; }

  // Null for a rank that is gone or does not answer.
  const RankStatus* status(int rank) const {
    const RankInfo& info = snapshot_.at(rank);
    return info.answered() && !info.is_gone() ? &*info.status : nullptr;
  }

  bool has_called(int rank) const {
    if (!is_collective() || status(rank) == nullptr) return false;
    const Activity& activity = status(rank)->activity;
    return rank == reporter_ || activity.finished >= sequence() ||
           (!activity.recent_calls.empty() && activity.recent_calls.back().sequence >= sequence());
  }

  std::vector<int> waits_for(int rank) const {
    if (rank == reporter_) return report_.ranks;
    const RankStatus* said = status(rank);
    if (said == nullptr) return {};
    // A call that has passed its deadline may have stopped waiting.
    const bool gave_up = said->report && said->report->kind == FailureReport::Kind::deadline;
    return gave_up ? said->report->ranks : said->activity.waiting_for;
  }

  // Adds to `ranks` all that `next` leads to, in any number of steps.
  std::vector<int> reachable(std::vector<int> ranks, auto next) const {
    std::vector<bool> seen(roster_.size());
    for (const int rank : ranks) seen[rank] = true;
    for (size_t i = 0; i < ranks.size(); ++i) {
      for (const int rank : next(ranks[i])) {
        if (!seen[rank]) ranks.push_back(rank);
        seen[rank] = true;
      }
    }
    return roster_.checked(std::move(ranks));
  }

  std::vector<int> with_all_awaited(std::vector<int> ranks) const {
    return reachable(std::move(ranks), [&](int rank) { return waits_for(rank); });
  }

  bool is_idle(int rank) const {
    return rank != reporter_ && !has_called(rank) && waits_for(rank).empty();
  }

  // The idle ranks, and those that are late for a collective only because they wait for an idle
  // rank. Waiting for a rank that is inside the collective does not count, since that is a cycle.
  std::vector<int> idle_or_excused() const {
    std::map<int, std::vector<int>> waiters;
    for (const int rank : roster_.ranks_where([&](int rank) { return !has_called(rank); })) {
      for (const int awaited : waits_for(rank)) waiters[awaited].push_back(rank);
    }
    return reachable(roster_.ranks_where([&](int rank) { return is_idle(rank); }),
                     [&](int rank) { return waiters[rank]; });
  }

  std::vector<int> find_culprits() const {
    const bool needs_anyone = is_collective() || report_.ranks.empty();
    const std::vector<int> needed = roster_.ranks_where([&](int rank) {
      return rank == reporter_ ||
             (needs_anyone && !has_called(rank) && !snapshot_.at(rank).is_gone());
    });
    std::vector<int> suspects = with_all_awaited(needed);
    std::erase(suspects, reporter_);
    const auto those = [&](auto predicate) {
      std::vector<int> ranks;
      std::copy_if(suspects.begin(), suspects.end(), std::back_inserter(ranks), predicate);
      return ranks;
    };

    const std::vector<int> excused = idle_or_excused();
    std::vector<int> culprits = those([&](int rank) {
      return is_idle(rank) ||
             (is_collective() && !has_called(rank) && !std::ranges::binary_search(excused, rank));
    });
    if (culprits.empty()) culprits = those([&](int rank) { return waits_for(rank).empty(); });
    return culprits.empty() ? report_.ranks : culprits;
  }

  std::string describe_rank(int rank, bool plural) const {
    const RankStatus* said = status(rank);
    if (said == nullptr) return describe_absence(snapshot_.at(rank), plural);
    const char* is = plural ? "are" : "is";
    const char* has = plural ? "have" : "has";
    if (!said->opened) return text("{} alive but {} not created this communicator", is, has);
    if (has_called(rank)) {
      return text("{} {} this call, but the data is slow or does not arrive", has,
                  said->activity.finished >= sequence() ? "finished" : "made");
    }
    std::string words = text("{} alive but {} not made {}", is, has,
                             is_collective() ? "this call" : "the matching call");
    if (!said->activity.recent_calls.empty()) {
      const Call& last = said->activity.recent_calls.back();
      const auto age = std::chrono::round<std::chrono::seconds>(said->since_last_call).count();
      words += text("; {} last{} was {} #{}, {} ago", plural ? "their" : "its",
                    is_collective() ? "" : " collective", name_of(last.operation), last.sequence,
                    age == 0 ? "under 1 s" : text("{} s", age));
    }
    if (!waits_for(rank).empty()) {
      words += text(", and {} blocked in another call", plural ? "they are" : "it is");
    }
    return words;
  }

  std::string describe_waiters(const std::vector<int>& culprits) const {
    if (!is_collective()) {
      const std::vector<int> chain = with_all_awaited(report_.ranks);
      const bool circular = holds(chain, reporter_) && !is_idle(culprits[0]);
      return text(". That holds up {} on rank {}{}", describe(report_.call), reporter_,
                  circular ? ": the ranks wait for each other" : "");
    }
    const auto is_waiting = [&](int rank) {
      return !std::ranges::binary_search(culprits, rank) &&
             (rank == reporter_ || !waits_for(rank).empty());
    };
    const size_t count = roster_.ranks_where(is_waiting).size();
    const bool all = count + culprits.size() == roster_.members().size();
    if (count == 1) return all ? ". The other rank is waiting" : ". One other rank is waiting";
    return all ? text(". The other {} ranks are waiting", count)
               : text(". {} other ranks are waiting", count);
  }

  const Snapshot& snapshot_;
  const Roster& roster_;
  int reporter_;
  const FailureReport& report_;
};

}  // namespace

Error explain_stall(const Snapshot& snapshot, int reporter, const FailureReport& report) {
  return Stall(snapshot, reporter, report).explain();
}

}  // namespace convoke::membership
