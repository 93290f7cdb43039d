#include "membership/root_cause.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace convoke::membership {
namespace {

// A default-constructed Call means that the call is not known.
std::string describe_if_known(const Call& call) {
  return call == Call{} ? "a call" : describe(call);
}

std::string with_detail(const std::string& message, const FailureReport& report) {
  return report.detail.empty() ? message : text("{}: {}", message, report.detail);
}

// The recorded calls match, or are a send and a receive, so only the reporter knows what is wrong.
Failure explain_message(const Snapshot& snapshot, int reporter, const FailureReport& report) {
  const int sender = report.ranks[0];
  const Call* theirs = call_at(snapshot.at(sender), report.call.sequence);
  const std::string message =
      text("{} sent a message{} that does not fit {} on {}", snapshot.roster.name(sender),
           theirs == nullptr ? "" : " in " + describe(*theirs), describe(report.call),
           snapshot.roster.name(reporter));
  return {{CONVOKE_ERROR_MISMATCH, with_detail(message, report), {sender}}, report.call.sequence};
}

Failure explain_closed(const Snapshot& snapshot, int reporter, const FailureReport& report) {
  const int rank = report.ranks[0];
  const RankInfo& info = snapshot.at(rank);
  std::string message = snapshot.roster.name(rank);
  if (info.is_gone() || (!info.answered() && info.presence == Presence::disconnected)) {
    message += text(" {}, but rank {} needs it for {}", describe_absence(info, false), reporter,
                    describe_if_known(report.call));
    if (report.call.sequence != 0 && info.answered() &&
        info.status->activity.finished >= report.call.sequence) {
      message +=
          ". It had finished that call, so its data was lost on the way: its host or container "
          "went too soon, or the connection was tampered with or corrupted";
    }
  } else {
    message += text(" {} its connection to {} broke during {}",
                    info.answered() ? "is alive, but" : "does not answer, and",
                    snapshot.roster.name(reporter), describe_if_known(report.call));
  }
  return {{CONVOKE_ERROR_PEER_LOST, with_detail(message, report), {rank}}, report.call.sequence};
}

// A rank is lost only if all its neighbours have missed it, since one bad link proves nothing.
// Other silent ranks are then counted as lost sooner, as their neighbours may have gone with them.
std::optional<Failure> explain_silence(const Snapshot& snapshot) {
  const Duration timeout = snapshot.peer_timeout;
  const auto unheard_for = [&](int rank, Duration span) {
    const RankInfo& info = snapshot.at(rank);
    return info.is_unresponsive() && std::ranges::all_of(info.links, [&](const LinkStatus& link) {
             return link.quiet_for >= span;
           });
  };
  const auto is_lost = [&](int rank) {
    return unheard_for(rank, timeout / 4 * 3) &&
           std::ranges::any_of(snapshot.at(rank).links,
                               [&](const LinkStatus& link) { return link.quiet_for >= timeout; });
  };
  if (snapshot.roster.ranks_where(is_lost).empty()) return std::nullopt;

  const std::vector<int> lost =
      snapshot.roster.ranks_where([&](int rank) { return unheard_for(rank, timeout / 2); });
  const std::string causes = describe_ranks(snapshot.roster, lost, [&](int rank, bool plural) {
    return describe_absence(snapshot.at(rank), plural);
  });
  return Failure{
      {CONVOKE_ERROR_PEER_LOST,
       text("{}. The silence has lasted for {} (CONVOKE_PEER_TIMEOUT)", causes, describe(timeout)),
       lost}};
}

// The rank with the most severe report, in the earliest call.
std::optional<int> main_reporter(const Snapshot& snapshot) {
  std::optional<int> reporter;
  std::pair<int, uint64_t> best(0, 0);  // a slow call never beats this
  for (const auto& [rank, info] : snapshot.ranks) {
    if (!info.status || !info.status->report) continue;
    const std::pair key(-severity(*info.status->report), info.status->report->call.sequence);
    if (key < best) reporter = rank;
    best = std::min(best, key);
  }
  return reporter;
}

}  // namespace

std::optional<Failure> find_root_cause(const Snapshot& snapshot) {
  if (const auto found = find_mismatch(snapshot)) return found->failure;
  const std::optional<int> reporter = main_reporter(snapshot);
  if (!reporter) return explain_silence(snapshot);

  const FailureReport& report = *snapshot.at(*reporter).status->report;
  using enum FailureReport::Kind;
  if (report.kind == mismatch) return explain_message(snapshot, *reporter, report);
  if (report.kind == closed) return explain_closed(snapshot, *reporter, report);
  if (auto silence = explain_silence(snapshot)) return silence;
  return Failure{explain_stall(snapshot, *reporter, report), report.call.sequence};
}

const Call* call_at(const RankInfo& info, uint64_t sequence) {
  if (!info.status) return nullptr;
  for (const Call& call : info.status->activity.recent_calls) {
    if (call.sequence == sequence) return &call;
  }
  return nullptr;
}

std::string describe_absence(const RankInfo& info, bool plural) {
  const auto say = [&](const char* one, const char* many) { return plural ? many : one; };
  if (info.presence == Presence::left) {
    return say("has left the communicator", "have left the communicator");
  }
  if (info.presence == Presence::died) return say("has died", "have died");
  if (info.presence == Presence::refused) {
    return say("has died (or a firewall rejects its connections)",
               "have died (or a firewall rejects their connections)");
  }
  if (std::ranges::any_of(info.links, &LinkStatus::host_responds)) {
    return say("is stopped: its host answers, but the process does not",
               "are stopped: their hosts answer, but the processes do not");
  }
  if (info.presence == Presence::disconnected && info.links.empty()) {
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
    if (clause != clauses.end()) {
      clause->second.push_back(rank);
    } else if (clauses.size() < kMostClauses) {
      clauses.push_back({words, {rank}});
    }
  }
  std::string message;
  size_t unnamed = ranks.size();
  for (const auto& [words, alike] : clauses) {
    message += text("{}{} {}", message.empty() ? "" : "; ", roster.name(alike),
                    describe(alike[0], alike.size() > 1));
    unnamed -= alike.size();
  }
  return unnamed == 0 ? message : text("{}; and {} more", message, unnamed);
}

}  // namespace convoke::membership
