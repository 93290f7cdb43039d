#include "membership/slow_calls.hpp"

#include <map>

#include "base/log.hpp"

namespace convoke::membership {
namespace {

constexpr Duration kFirstReport = 1s;
constexpr Duration kWorthAWarning = 30s;

size_t lane_of(const Call& call) { return call.sequence == 0 ? 1 : 0; }

}  // namespace

// Sends and receives have no number. Reports of one call come at doubling intervals, which tells
// them from reports of a series of equal calls.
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

void SlowCalls::log(const Finding& finding) {
  const std::optional<FailureReport> report = std::exchange(unlogged_, std::nullopt);
  if (!report) return;
  const uint64_t sequence = report->call.sequence;
  if (sequence != 0 && group_.activity(0).finished >= sequence) return;

  std::string cause =
      "it needs " + (report->ranks.empty() ? "any rank" : group_.roster.name(report->ranks));
  for (const Explanation& explanation : finding.explanations) {
    if (holds(explanation.ranks, group_.self)) cause = explanation.cause;
  }
  const Duration waited = group_.context.network.now() - waits_[lane_of(report->call)]->began;
  convoke::log(waited >= kWorthAWarning ? CONVOKE_LOG_WARNING : CONVOKE_LOG_INFO,
               "{} has waited for {}: {}", describe(report->call), describe(waited), cause);
}

Finding explain_slow_calls(const Evidence& evidence) {
  constexpr size_t kMostExplanations = 32;
  Finding finding;
  std::map<uint64_t, size_t> by_sequence;  // the ranks in one collective share an explanation
  for (int rank = 0; rank < evidence.roster.size(); ++rank) {
    const std::optional<Testimony>& testimony = evidence.ranks[rank].testimony;
    if (!testimony || !testimony->report) continue;
    const FailureReport& report = *testimony->report;
    if (const auto found = by_sequence.find(report.call.sequence); found != by_sequence.end()) {
      finding.explanations[found->second].ranks.push_back(rank);
    } else if (finding.explanations.size() < kMostExplanations) {
      if (report.call.sequence != 0)
        by_sequence[report.call.sequence] = finding.explanations.size();
      finding.explanations.push_back({{rank}, explain_stall(evidence, rank, report).message});
    }
  }
  // A rank may report its call just after it has testified.
  for (int rank = 0; rank < evidence.roster.size(); ++rank) {
    const std::optional<Testimony>& testimony = evidence.ranks[rank].testimony;
    if (!testimony || testimony->report) continue;
    const auto found = by_sequence.find(testimony->activity.finished + 1);
    if (found != by_sequence.end()) finding.explanations[found->second].ranks.push_back(rank);
  }
  return finding;
}

}  // namespace convoke::membership
