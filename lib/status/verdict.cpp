#include "status/verdict.hpp"

#include <algorithm>

#include "base/parse.hpp"
#include "base/text.hpp"

namespace convoke::status {
namespace {

// A shorter span holds too few steps, and mostly shows how the ranks started.
constexpr Duration kShortestSpan = std::chrono::seconds(2);

bool has_just_started(const Report& report) {
  return std::ranges::all_of(report.ranks, [](const RankReport& rank) {
    return !rank.sample || rank.sample->span < kShortestSpan;
  });
}

std::optional<Verdict> find_failure(const Report& report) {
  constexpr size_t kLongestFailure = 1000;
  for (const RankReport& rank : report.ranks) {
    if (!rank.sample || rank.sample->failure.empty()) continue;
    return Verdict{CONVOKE_HEALTH_FAILED, parse::printable(rank.sample->failure, kLongestFailure)};
  }
  return std::nullopt;
}

Verdict describe_health(const Report& report) {
  if (has_just_started(report)) return {.message = "the job has only just started"};
  const bool is_idle = std::ranges::all_of(report.ranks, [](const RankReport& rank) {
    return !rank.sample || (rank.sample->calls == 0 && !rank.sample->is_in_call);
  });
  if (is_idle) return {.message = "the job is healthy, and has made no call lately"};
  return {.message = text(
              "the job is healthy: its ranks wait {} of their time, and no rank or link stands out",
              percent(report.typical_waiting_share()))};
}

// A slow or lossy link also delays the answers of the ranks behind it, and the calls that cross it.
// So it takes precedence over a stuck call, unless that is certain.
Verdict find_cause(const Report& report, const std::optional<StuckCall>& stuck) {
  if (auto failure = find_failure(report)) return *failure;
  if (stuck && stuck->is_certain) return stuck->verdict;
  if (auto dead = find_dead_link(report)) return *dead;
  const std::optional<Verdict> slowdown = find_slowdown(report);
  const bool has_silent_rank = std::ranges::any_of(report.ranks, &RankReport::is_silent);
  if (slowdown && (slowdown->stragglers.empty() || !has_silent_rank)) return *slowdown;
  const bool is_named = stuck && !stuck->verdict.message.empty();
  return is_named ? stuck->verdict : describe_health(report);
}

}  // namespace

std::string percent(double share) { return text("{:.0f}%", 100 * share); }

// Stragglers are checked first, since a rank that reads late also makes its links look backlogged.
std::optional<Verdict> find_slowdown(const Report& report) {
  if (has_just_started(report)) return std::nullopt;
  const std::optional<Verdict> stragglers = find_stragglers(report);
  return stragglers ? stragglers : find_bad_link(report);
}

Verdict judge(const Report& report) {
  const std::optional<StuckCall> stuck = find_stuck_call(report);
  Verdict verdict = find_cause(report, stuck);
  if (stuck && verdict.interface.name.empty()) verdict.waiting_for = stuck->verdict.waiting_for;
  if (verdict.health == CONVOKE_HEALTH_STUCK) {
    if (auto stragglers = find_stragglers(report)) verdict.stragglers = stragglers->stragglers;
  }
  char& first = verdict.message.front();
  if (first >= 'a' && first <= 'z') first = static_cast<char>(first - 'a' + 'A');
  verdict.message += '.';
  return verdict;
}

}  // namespace convoke::status
