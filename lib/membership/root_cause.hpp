// Finds the ranks at fault from a snapshot of the ranks' statuses, and words the failure.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "membership/context.hpp"
#include "membership/messages.hpp"

namespace convoke::membership {

// What is known of one rank.
struct RankInfo {
  bool answered() const { return status.has_value(); }
  bool is_gone() const { return presence >= Presence::refused; }
  bool is_unresponsive() const { return !answered() && !is_gone(); }

  Presence presence = Presence::present;
  std::optional<RankStatus> status;  // of a rank that left: its last activity
  std::vector<LinkStatus> links;
};

struct Snapshot {
  const RankInfo& at(int rank) const { return find_or_default(ranks, rank); }
  std::vector<int> unresponsive() const {
    return roster.ranks_where([&](int rank) { return at(rank).is_unresponsive(); });
  }

  const Roster& roster;
  Duration peer_timeout;
  std::map<int, RankInfo> ranks;  // those of which anything is known
};

struct Mismatch {
  Failure failure;
  bool settled;  // every rank has made the call, so the minority cannot change
};

// The first sequence number at which calls differ.
std::optional<Mismatch> find_mismatch(const Snapshot& snapshot);

// The ranks that a stalled call really waits for, at the ends of the chains of waiting.
Error explain_stall(const Snapshot& snapshot, int reporter, const FailureReport& report);

// The failure that the snapshot shows, if any.
std::optional<Failure> find_root_cause(const Snapshot& snapshot);

inline int severity(const FailureReport& report) { return static_cast<int>(report.kind); }

// ---- Shared by the files that implement the above ----

const Call* call_at(const RankInfo& info, uint64_t sequence);

// "has died", "is stopped": why a rank is gone, or does not answer.
std::string describe_absence(const RankInfo& info, bool plural);

// "rank 1 (…), rank 2 (…) have died; rank 5 (…) is stopped". `describe(rank, plural)` gives what to
// say of a rank, and ranks of which it says the same share a clause.
std::string describe_ranks(const Roster& roster, const std::vector<int>& ranks,
                           const std::function<std::string(int, bool)>& describe);

}  // namespace convoke::membership
