// What an inquiry has learned, and what follows from it. These functions word the verdicts.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "membership/messages.hpp"
#include "membership/roster.hpp"

namespace convoke::membership {

// What is known of one rank.
struct Witness {
  bool answered() const { return testimony.has_value(); }
  bool is_gone() const { return presence >= Presence::died; }
  bool is_absentee() const { return !answered() && !is_gone(); }

  Presence presence = Presence::present;
  std::optional<Testimony> testimony;  // of a rank that left: its last activity
  std::vector<Sighting> sightings;
};

struct Evidence {
  const Roster& roster;
  Duration peer_timeout;
  std::vector<Witness> ranks;
};

struct Mismatch {
  Failure failure;
  bool settled;  // every rank has made the call, so the minority is known
};

// The first sequence number at which calls differ.
std::optional<Mismatch> find_mismatch(const Evidence& evidence);

// The ranks that a stalled call really waits for, at the ends of the chains of waiting.
Error explain_stall(const Evidence& evidence, int reporter, const FailureReport& report);

// The failure that the evidence shows, if any.
std::optional<Failure> judge(const Evidence& evidence);

// Orders failure reports by how well they show a cause. `slow` is 0.
int gravity(const FailureReport& report);

// ---- Shared by the files that implement the above ----

const Call* call_at(const Witness& witness, uint64_t sequence);

// "has died", "is stopped": why a rank is gone, or does not answer.
std::string describe_absence(const Witness& witness, bool plural);

// "rank 1 (…), rank 2 (…) have died; rank 5 (…) is stopped". `describe(rank, plural)` gives what to
// say of a rank, and ranks of which it says the same share a clause.
std::string describe_ranks(const Roster& roster, const std::vector<int>& ranks,
                           const std::function<std::string(int, bool)>& describe);

}  // namespace convoke::membership
