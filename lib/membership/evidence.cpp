#include "membership/evidence.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace convoke::membership {
namespace {

// Default calls stand for one that is not known.
std::string describe_if_known(const Call& call) {
  return call == Call{} ? "a call" : describe(call);
}

std::string with_detail(const std::string& message, const FailureReport& report) {
  return report.detail.empty() ? message : text("{}: {}", message, report.detail);
}

// The calls look alike, or are a send and a receive, so only the reporter knows what is wrong.
Failure judge_message(const Evidence& evidence, int reporter, const FailureReport& report) {
  const int sender = report.ranks[0];
  const Call* theirs = call_at(evidence.ranks[sender], report.call.sequence);
  const std::string message =
      text("{} sent a message{} that does not fit {} on {}", evidence.roster.name(sender),
           theirs == nullptr ? "" : " in " + describe(*theirs), describe(report.call),
           evidence.roster.name(reporter));
  return {{CONVOKE_ERROR_MISMATCH, with_detail(message, report), {sender}}, report.call.sequence};
}

Failure judge_closed(const Evidence& evidence, int reporter, const FailureReport& report) {
  const int rank = report.ranks[0];
  const Witness& witness = evidence.ranks[rank];
  std::string message = evidence.roster.name(rank);
  if (witness.is_gone() || (!witness.answered() && witness.presence == Presence::disconnected)) {
    message += text(" {}, but rank {} needs it for {}", describe_absence(witness, false), reporter,
                    describe_if_known(report.call));
  } else {
    message += text(" {} its connection to {} broke during {}",
                    witness.answered() ? "is alive, but" : "does not answer, and",
                    evidence.roster.name(reporter), describe_if_known(report.call));
  }
  return {{CONVOKE_ERROR_PEER_LOST, with_detail(message, report), {rank}}, report.call.sequence};
}

// One bad link proves nothing: all of a rank's neighbours must have missed it. Once one rank is
// lost, so are those that went with it, though their neighbours may have been lost too.
std::optional<Failure> judge_silence(const Evidence& evidence) {
  const Duration timeout = evidence.peer_timeout;
  const auto unheard_for = [&](int rank, Duration span) {
    const Witness& witness = evidence.ranks[rank];
    return witness.is_absentee() &&
           std::all_of(witness.sightings.begin(), witness.sightings.end(),
                       [&](const Sighting& sighting) { return sighting.quiet_for >= span; });
  };
  const auto is_lost = [&](int rank) {
    const std::vector<Sighting>& sightings = evidence.ranks[rank].sightings;
    return unheard_for(rank, timeout / 4 * 3) &&
           std::any_of(sightings.begin(), sightings.end(),
                       [&](const Sighting& sighting) { return sighting.quiet_for >= timeout; });
  };
  if (evidence.roster.ranks_where(is_lost).empty()) return std::nullopt;

  const std::vector<int> lost =
      evidence.roster.ranks_where([&](int rank) { return unheard_for(rank, timeout / 2); });
  const std::string causes = describe_ranks(evidence.roster, lost, [&](int rank, bool plural) {
    return describe_absence(evidence.ranks[rank], plural);
  });
  return Failure{
      {CONVOKE_ERROR_PEER_LOST,
       text("{}. The silence has lasted for {} (CONVOKE_PEER_TIMEOUT)", causes, describe(timeout)),
       lost}};
}

// The rank with the gravest report, in the earliest call.
std::optional<int> chief_reporter(const Evidence& evidence) {
  std::optional<int> chief;
  std::pair<int, uint64_t> best;
  for (int rank = 0; rank < evidence.roster.size(); ++rank) {
    const std::optional<Testimony>& testimony = evidence.ranks[rank].testimony;
    if (!testimony || !testimony->report || gravity(*testimony->report) == 0) continue;
    const std::pair key(-gravity(*testimony->report), testimony->report->call.sequence);
    if (chief && key >= best) continue;
    chief = rank;
    best = key;
  }
  return chief;
}

}  // namespace

std::optional<Failure> judge(const Evidence& evidence) {
  if (const auto mismatch = find_mismatch(evidence)) return mismatch->failure;
  const std::optional<int> reporter = chief_reporter(evidence);
  if (!reporter) return judge_silence(evidence);

  const FailureReport& report = *evidence.ranks[*reporter].testimony->report;
  if (report.kind == FailureReport::Kind::mismatch)
    return judge_message(evidence, *reporter, report);
  if (report.kind == FailureReport::Kind::closed) return judge_closed(evidence, *reporter, report);
  if (auto silence = judge_silence(evidence)) return silence;
  return Failure{explain_stall(evidence, *reporter, report), report.call.sequence};
}

int gravity(const FailureReport& report) {
  switch (report.kind) {
    case FailureReport::Kind::mismatch:
      return 3;
    case FailureReport::Kind::closed:
      return 2;
    case FailureReport::Kind::deadline:
      return 1;
    default:
      return 0;
  }
}

const Call* call_at(const Witness& witness, uint64_t sequence) {
  if (!witness.testimony) return nullptr;
  for (const Call& call : witness.testimony->activity.recent_calls) {
    if (call.sequence == sequence) return &call;
  }
  return nullptr;
}

std::string describe_absence(const Witness& witness, bool plural) {
  const auto say = [&](const char* one, const char* many) { return plural ? many : one; };
  if (witness.presence == Presence::left) {
    return say("has left the communicator", "have left the communicator");
  }
  if (witness.presence == Presence::died) return say("has died", "have died");
  if (std::any_of(witness.sightings.begin(), witness.sightings.end(),
                  [](const Sighting& sighting) { return sighting.host_responds; })) {
    return say("is stopped: its host answers, but the process does not",
               "are stopped: their hosts answer, but the processes do not");
  }
  if (witness.presence == Presence::disconnected && witness.sightings.empty()) {
    return say("has closed its connections and has probably died",
               "have closed their connections and have probably died");
  }
  return say("is unreachable: its host does not answer",
             "are unreachable: their hosts do not answer");
}

std::string describe_ranks(const Roster& roster, const std::vector<int>& ranks,
                           const std::function<std::string(int, bool)>& describe) {
  constexpr size_t kMostClauses = 16;
  std::vector<std::pair<std::string, std::vector<int>>> clauses;
  for (const int rank : ranks) {
    const std::string words = describe(rank, true);
    auto clause = std::find_if(clauses.begin(), clauses.end(),
                               [&](const auto& other) { return other.first == words; });
    if (clause == clauses.end()) clause = clauses.insert(clause, {words, {}});
    clause->second.push_back(rank);
  }
  std::string message;
  size_t unnamed = ranks.size();
  for (size_t i = 0; i < std::min(clauses.size(), kMostClauses); ++i) {
    const std::vector<int>& alike = clauses[i].second;
    message += text("{}{} {}", i == 0 ? "" : "; ", roster.name(alike),
                    describe(alike[0], alike.size() > 1));
    unnamed -= alike.size();
  }
  return unnamed == 0 ? message : text("{}; and {} more", message, unnamed);
}

}  // namespace convoke::membership
