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
void SlowCalls::add(const Symptom& symptom) {
  const Time now = group_.context.network.now();
  std::optional<Wait>& wait = waits_[lane_of(symptom.call)];
  const auto doubles = [&] {
    const Duration before = wait->reported - wait->began;
    return now - wait->reported > before / 2 && now - wait->reported < before * 3;
  };
  if (!wait || wait->call != symptom.call || (symptom.call.sequence == 0 && !doubles())) {
    wait = {symptom.call, now - kFirstReport};
  }
  wait->reported = now;
  unlogged_ = symptom;
}

void SlowCalls::log(const Finding& finding) {
  const std::optional<Symptom> symptom = std::exchange(unlogged_, std::nullopt);
  if (!symptom) return;
  const uint64_t sequence = symptom->call.sequence;
  if (sequence != 0 && group_.activity(0).finished >= sequence) return;

  std::string cause =
      "it needs " + (symptom->ranks.empty() ? "any rank" : group_.roster.name(symptom->ranks));
  for (const Explanation& explanation : finding.explanations) {
    if (holds(explanation.ranks, group_.self)) cause = explanation.cause;
  }
  const Duration waited = group_.context.network.now() - waits_[lane_of(symptom->call)]->began;
  convoke::log(waited >= kWorthAWarning ? CONVOKE_LOG_WARNING : CONVOKE_LOG_INFO,
               "{} has waited for {}: {}", describe(symptom->call), describe(waited), cause);
}

Finding explain_slow_calls(const Evidence& evidence) {
  constexpr size_t kMostExplanations = 32;
  Finding finding;
  std::map<uint64_t, size_t> by_sequence;  // the ranks in one collective share an explanation
  for (int rank = 0; rank < evidence.roster.size(); ++rank) {
    const std::optional<Testimony>& testimony = evidence.ranks[rank].testimony;
    if (!testimony || !testimony->symptom) continue;
    const Symptom& symptom = *testimony->symptom;
    if (const auto found = by_sequence.find(symptom.call.sequence); found != by_sequence.end()) {
      finding.explanations[found->second].ranks.push_back(rank);
    } else if (finding.explanations.size() < kMostExplanations) {
      if (symptom.call.sequence != 0)
        by_sequence[symptom.call.sequence] = finding.explanations.size();
      finding.explanations.push_back({{rank}, explain_stall(evidence, rank, symptom).message});
    }
  }
  // A rank may report its call just after it has testified.
  for (int rank = 0; rank < evidence.roster.size(); ++rank) {
    const std::optional<Testimony>& testimony = evidence.ranks[rank].testimony;
    if (!testimony || testimony->symptom) continue;
    const auto found = by_sequence.find(testimony->activity.finished + 1);
    if (found != by_sequence.end()) finding.explanations[found->second].ranks.push_back(rank);
  }
  return finding;
}

}  // namespace convoke::membership
