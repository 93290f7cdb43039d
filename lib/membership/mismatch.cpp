// Finds calls that differ, and blames the minority.
#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "membership/root_cause.hpp"

namespace convoke::membership {
namespace {

// The ranks that made one call.
struct SameCall {
  // More ranks win. In a tie, a call that was refused for bad arguments loses.
  auto strength() const { return std::pair(ranks.size(), !call.refused()); }

  Call call;
  std::vector<int> ranks;
};

std::optional<uint64_t> first_difference(const Snapshot& snapshot) {
  std::map<uint64_t, Call> first_seen;
  std::optional<uint64_t> first;
  for (const auto& [rank, info] : snapshot.ranks) {
    if (!info.status) continue;
    for (const Call& call : info.status->activity.recent_calls) {
      if (call.matches(first_seen.try_emplace(call.sequence, call).first->second)) continue;
      first = std::min(first.value_or(call.sequence), call.sequence);
    }
  }
  return first;
}

// Strongest first.
std::vector<SameCall> calls_at(const Snapshot& snapshot, uint64_t sequence) {
  std::vector<SameCall> calls;
  std::map<uint64_t, size_t> places;  // by fingerprint; all refused calls count as one
  for (const auto& [rank, info] : snapshot.ranks) {
    const Call* call = call_at(info, sequence);
    if (call == nullptr) continue;
    const auto place = places.try_emplace(call->refused() ? 0 : call->fingerprint(), calls.size());
    if (place.second) calls.push_back({*call});
    calls[place.first->second].ranks.push_back(rank);
  }
  std::ranges::stable_sort(calls, std::greater(), &SameCall::strength);
  return calls;
}

bool differ_only_in_detail(Call a, const Call& b) {
  a.detail = b.detail;
  return a == b;
}

}  // namespace

std::optional<Mismatch> find_mismatch(const Snapshot& snapshot) {
  const std::optional<uint64_t> sequence = first_difference(snapshot);
  if (!sequence) return std::nullopt;
  const std::vector<SameCall> calls = calls_at(snapshot, *sequence);
  if (calls.size() < 2) return std::nullopt;
  const Roster& roster = snapshot.roster;
  const SameCall& largest = calls[0];
  const auto call_of = [&](int rank) { return call_at(snapshot.at(rank), *sequence); };

  const std::vector<int> others = roster.ranks_where(
      [&](int rank) { return call_of(rank) != nullptr && !call_of(rank)->matches(largest.call); });
  // In a tie nothing tells who is right, so all are at fault.
  const bool tie = largest.strength() == calls[1].strength();
  std::vector<int> at_fault =
      tie ? roster.ranks_where([&](int rank) { return call_of(rank) != nullptr; }) : others;

  const std::string minority = describe_ranks(
      roster, others, [&](int rank, bool) { return "called " + describe(*call_of(rank)); });
  const std::string majority =
      text("{} called {}", tie ? roster.name(largest.ranks) : name_ranks(largest.ranks),
           describe(largest.call));
  std::string message = text("{}, but {}", tie ? majority : minority, tie ? minority : majority);
  if (differ_only_in_detail(calls[1].call, largest.call)) {
    message += ": the counts or the algorithm differ";
  }

  const std::vector<int> yet_to_call = roster.ranks_where(
      [&](int rank) { return call_of(rank) == nullptr && !snapshot.at(rank).is_gone(); });
  return Mismatch{{{CONVOKE_ERROR_MISMATCH, message, std::move(at_fault)}, *sequence},
                  yet_to_call.empty()};
}

}  // namespace convoke::membership
