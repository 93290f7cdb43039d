// Finds calls that differ, and blames the minority.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "membership/evidence.hpp"

namespace convoke::membership {
namespace {

// The ranks that made one call.
struct Camp {
  // A refused call loses a tie.
  auto strength() const { return std::pair(ranks.size(), !call.refused()); }

  Call call;
  std::vector<int> ranks;
};

std::optional<uint64_t> first_difference(const Evidence& evidence) {
  std::map<uint64_t, Call> first_seen;
  std::optional<uint64_t> first;
  for (const Witness& witness : evidence.ranks) {
    if (!witness.testimony) continue;
    for (const Call& call : witness.testimony->activity.recent_calls) {
      if (call.matches(first_seen.try_emplace(call.sequence, call).first->second)) continue;
      first = std::min(first.value_or(call.sequence), call.sequence);
    }
  }
  return first;
}

// Strongest first.
std::vector<Camp> camps_at(const Evidence& evidence, uint64_t sequence) {
  std::vector<Camp> camps;
  for (int rank = 0; rank < evidence.roster.size(); ++rank) {
    const Call* call = call_at(evidence.ranks[rank], sequence);
    if (call == nullptr) continue;
    auto camp = std::find_if(camps.begin(), camps.end(),
                             [&](const Camp& other) { return other.call.matches(*call); });
    if (camp == camps.end()) camp = camps.insert(camp, {*call});
    camp->ranks.push_back(rank);
  }
  std::stable_sort(camps.begin(), camps.end(),
                   [](const Camp& a, const Camp& b) { return a.strength() > b.strength(); });
  return camps;
}

bool differ_only_in_detail(Call a, const Call& b) {
  a.detail = b.detail;
  return a == b;
}

}  // namespace

std::optional<Mismatch> find_mismatch(const Evidence& evidence) {
  const std::optional<uint64_t> sequence = first_difference(evidence);
  if (!sequence) return std::nullopt;
  const std::vector<Camp> camps = camps_at(evidence, *sequence);
  if (camps.size() < 2) return std::nullopt;
  const Roster& roster = evidence.roster;
  const Camp& largest = camps[0];
  const auto call_of = [&](int rank) { return call_at(evidence.ranks[rank], *sequence); };

  const std::vector<int> others = roster.ranks_where(
      [&](int rank) { return call_of(rank) != nullptr && !call_of(rank)->matches(largest.call); });
  // In a tie nothing tells who is right, so all are at fault.
  const bool tie = largest.strength() == camps[1].strength();
  std::vector<int> at_fault =
      tie ? roster.ranks_where([&](int rank) { return call_of(rank) != nullptr; }) : others;

  const std::string minority = describe_ranks(
      roster, others, [&](int rank, bool) { return "called " + describe(*call_of(rank)); });
  const std::string majority =
      text("{} called {}", tie ? roster.name(largest.ranks) : name_ranks(largest.ranks),
           describe(largest.call));
  std::string message = text("{}, but {}", tie ? majority : minority, tie ? minority : majority);
  if (differ_only_in_detail(camps[1].call, largest.call)) {
    message += ": the counts or the algorithm differ";
  }

  const std::vector<int> yet_to_call = roster.ranks_where(
      [&](int rank) { return call_of(rank) == nullptr && !evidence.ranks[rank].is_gone(); });
  return Mismatch{{{CONVOKE_ERROR_MISMATCH, message, std::move(at_fault)}, *sequence},
                  yet_to_call.empty()};
}

}  // namespace convoke::membership
