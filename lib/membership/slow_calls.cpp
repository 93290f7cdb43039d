#include "membership/slow_calls.hpp"

#include <set>

#include "base/log.hpp"

namespace convoke::membership {
namespace {

constexpr Duration kFirstReport = 1s;
constexpr Duration kWorthAWarning = 30s;

size_t lane_of(const Call& call) { return call.sequence == 0 ? 1 : 0; }

}  // namespace

// Sends and receives have no sequence number, so equal calls look alike. One long call is told from
// a series of them by its reports, which come at doubling intervals.
void SlowCalls::add(const FailureReport& report) {
  const Time now = group_.context.network.now();
  std::optional<Wait>& wait = waits_[lane_of(report.call)];
  const auto doubles = [&] {
    const Duration before = wait->reported - wait->began;
    return now - wait->reported > before / 2 && now - wait->reported < before * 3;
  };
  if (!wait || wait->call != report.call || (report.call.sequence == 0 && !doubles())) {
    wait = {report.call, now - kFirstReport};
  }
  wait->reported = now;
  unlogged_ = report;
}

void SlowCalls::log(const QueryResult& result) {
  const std::optional<FailureReport> report = std::exchange(unlogged_, std::nullopt);
  if (!report) return;
  const uint64_t sequence = report->call.sequence;
  if (sequence != 0 && group_.activity(0).finished >= sequence) return;

  std::string cause =
      "it needs " + (report->ranks.empty() ? "any rank" : group_.roster.name(report->ranks));
  for (const Explanation& explanation : result.explanations) {
    const bool is_ours = sequence != 0 || explanation.rank == group_.self;
    if (explanation.sequence == sequence && is_ours) cause = explanation.cause;
  }
  const Duration waited = group_.context.network.now() - waits_[lane_of(report->call)]->began;
  convoke::log(waited >= kWorthAWarning ? CONVOKE_LOG_WARNING : CONVOKE_LOG_INFO,
               "{} has waited for {}: {}", describe(report->call), describe(waited), cause);
}

QueryResult explain_slow_calls(const Snapshot& snapshot) {
  constexpr size_t kMostExplanations = 32;
  QueryResult result;
  std::set<uint64_t> explained;  // the ranks in one collective share an explanation
  for (const auto& [rank, info] : snapshot.ranks) {
    if (!info.status || !info.status->report) continue;
    const FailureReport& report = *info.status->report;
    const uint64_t sequence = report.call.sequence;
    if (sequence != 0 && !explained.insert(sequence).second) continue;
    result.explanations.push_back({sequence, rank, explain_stall(snapshot, rank, report).message});
    if (result.explanations.size() == kMostExplanations) break;
  }
  return result;
}

}  // namespace convoke::membership
