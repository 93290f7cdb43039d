#include "membership/diagnosis.hpp"

#include <algorithm>

#include "membership/job.hpp"

namespace convoke::membership {
namespace {

// A connection closes just before the news of why it did.
constexpr Duration kNewsTime = 15ms;

// A hearing waits this long for answers, and as long again for its search. It outlasts a delayed
// acknowledgement, so that the search can tell whether a host responds.
constexpr Duration kStep = 220ms;
constexpr Duration kLastResort = Job::kLongestDiagnosis - 50ms;

// Slow calls are no failure, so their inquiries are spaced out and nobody rushes to take one over.
constexpr Duration kRoutineInterval = 900ms;
constexpr Duration kRoutineLapse = 3s;
constexpr Duration kUrgentLapse = 2 * kStep + 60ms;

constexpr uint32_t kUrgentPrecedence = 1U << 31;
constexpr size_t kCallsInTestimony = 64;

// Drops ranks that do not exist. False if the report then makes no sense.
bool check(FailureReport& report, const Roster& roster) {
  report.ranks = roster.checked(std::move(report.ranks));
  const bool names_rank =
      report.kind == FailureReport::Kind::closed || report.kind == FailureReport::Kind::mismatch;
  return !names_rank || !report.ranks.empty();
}

}  // namespace

Diagnosis::Diagnosis(OpenGroup& group)
    : group_(group),
      slow_calls_(group),
      pursue_alarm_(group.context.timers, [this] { pursue(); }),
      hearing_alarm_(group.context.timers, [this] { on_hearing_alarm(); }),
      last_resort_alarm_(group.context.timers, [this] { judge_alone(); }) {}

void Diagnosis::report(FailureReport report) {
  if (group_.failure()) return;
  if (!check(report, group_.roster)) report.kind = FailureReport::Kind::deadline;
  if (report.kind == FailureReport::Kind::slow) slow_calls_.add(report);
  if (has_fatal_report() && gravity(report) <= gravity(*report_)) return;
  report_ = std::move(report);
  if (has_fatal_report()) {
    verdict_due_ = std::min(verdict_due_, group_.context.now() + kLastResort);
    last_resort_alarm_.ring_by(verdict_due_);
  }
  if (judge_departure()) return;
  if (is_running()) group_.mesh.reply(Topic::of<Inquiry>(group_.id), testimony());
  pursue_alarm_.ring_within(report_->kind == FailureReport::Kind::closed ? kNewsTime : Duration{});
}

void Diagnosis::on_silence() {
  suspects_silence_ = true;
  pursue_alarm_.ring_within({});
}

void Diagnosis::on_presence(int rank) {
  if (group_.failure() || judge_departure()) return;
  if (hearing_) {
    add_presence(hearing_->evidence, rank);
    conclude_if_clear();
  } else if (running_ && running_->judge == group_.roster.member(rank) && group_.is_gone(rank)) {
    running_.reset();
    pursue_alarm_.ring_within({});
  }
}

void Diagnosis::on_inquiry(const Bulletin& bulletin, const Inquiry& inquiry) {
  if (group_.failure()) return;
  const Time now = group_.context.now();
  running_ = {bulletin.version, bulletin.author, inquiry.urgent,
              now + (inquiry.urgent ? kUrgentLapse : kRoutineLapse)};
  next_routine_inquiry_ = now + kRoutineInterval;
  if (inquiry.urgent) suspects_silence_ = false;

  hearing_.reset();
  hearing_alarm_.cancel();
  if (bulletin.author == group_.context.self) {
    // One that takes over from a stopped judge has to hurry.
    const Duration step = std::min(kStep, (verdict_due_ - now) / 5 * 2);
    hearing_.emplace(Hearing{bulletin.version, own_evidence(), step});
    hearing_alarm_.ring_within(step);
  }
  group_.sample_activity();
  group_.mesh.reply(bulletin.topic(), testimony());
  pursue_alarm_.ring_within({});
}

void Diagnosis::on_search(const Bulletin& bulletin) {
  if (group_.failure()) return;
  Testimony again = testimony();
  again.inquiry = bulletin.version;
  group_.mesh.reply(bulletin.topic(), std::move(again));
}

void Diagnosis::on_finding(const Bulletin& bulletin, const Finding& finding) {
  if (!running_ || running_->version != bulletin.version) return;
  running_.reset();
  slow_calls_.log(finding);
  if (!has_fatal_report()) report_.reset();
  pursue_alarm_.ring_within({});
}

void Diagnosis::on_testimony(int rank, Testimony testimony) {
  if (!hearing_ || testimony.inquiry != hearing_->version) return;
  testimony.activity.waiting_for = group_.roster.checked(testimony.activity.waiting_for);
  if (testimony.report && !check(*testimony.report, group_.roster)) testimony.report.reset();
  hearing_->evidence.ranks[rank].testimony = std::move(testimony);
  conclude_if_clear();
}

void Diagnosis::on_sightings(const Sightings& sightings) {
  if (!hearing_ || sightings.inquiry != hearing_->version) return;
  for (const Sighting& sighting : sightings.sightings) {
    if (const auto rank = group_.roster.rank_of(sighting.member)) {
      hearing_->evidence.ranks[*rank].sightings.push_back(sighting);
    }
  }
}

void Diagnosis::resign() {
  if (hearing_ && !group_.failure()) group_.mesh.post(group_.id, hearing_->version, Finding{});
}

bool Diagnosis::is_running() const { return running_ && group_.context.now() < running_->lapses; }

void Diagnosis::pursue() {
  const bool urgent = has_fatal_report() || suspects_silence_;
  if (group_.failure() || (!urgent && !report_)) return;
  if (is_running() && (running_->urgent || !urgent)) return pursue_alarm_.ring_by(running_->lapses);
  if (!urgent && group_.context.now() < next_routine_inquiry_) {
    return pursue_alarm_.ring_by(next_routine_inquiry_);
  }
  const Version version{group_.mesh.next_round(Topic::of<Inquiry>(group_.id)),
                        group_.precedence() | (urgent ? kUrgentPrecedence : 0)};
  group_.mesh.post(group_.id, version, Inquiry{group_.audience, urgent});
}

// A call that needs a rank which has gone needs no inquiry, unless that rank made another call.
bool Diagnosis::judge_departure() {
  if (!report_ || report_->kind != FailureReport::Kind::closed) return false;
  if (group_.presence(report_->ranks[0]) == Presence::present) return false;
  const Evidence evidence = own_evidence();
  if (find_mismatch(evidence)) return false;
  group_.fail(judge(evidence).value());
  return true;
}

// No judge has spoken in time. Of the ranks not heard from, only those it waits for are blamed.
void Diagnosis::judge_alone() {
  if (group_.failure()) return;
  if (hearing_ && hearing_->searched) conclude();
  if (report_->kind != FailureReport::Kind::deadline)
    return group_.fail(judge(own_evidence()).value());
  const std::vector<int>& ranks = report_->ranks;
  const std::string message =
      text("{} did not deliver in time for {} on rank {}, and the ranks could not agree on why",
           ranks.empty() ? "the other ranks" : group_.roster.name(ranks), describe(report_->call),
           group_.self);
  group_.fail({{CONVOKE_ERROR_TIMEOUT, message, ranks}, report_->call.sequence});
}

Testimony Diagnosis::testimony() const {
  Activity activity = group_.activity(kCallsInTestimony);
  activity.waiting_for = group_.roster.checked(std::move(activity.waiting_for));
  return {running_ ? running_->version : Version{}, true, std::move(activity),
          group_.since_last_call(), report_};
}

Evidence Diagnosis::own_evidence() const {
  Evidence evidence{group_.roster, group_.liveness.peer_timeout(),
                    std::vector<Witness>(group_.roster.size())};
  for (int rank = 0; rank < group_.roster.size(); ++rank) add_presence(evidence, rank);
  evidence.ranks[group_.self].testimony = testimony();
  return evidence;
}

void Diagnosis::add_presence(Evidence& evidence, int rank) const {
  Witness& witness = evidence.ranks[rank];
  witness.presence = group_.presence(rank);
  const Activity* last = group_.last_activity(rank);
  if (last != nullptr && !witness.answered()) {
    witness.testimony = {.opened = true, .activity = {last->recent_calls, last->finished}};
  }
}

void Diagnosis::conclude_if_clear() {
  const Evidence& evidence = hearing_->evidence;
  const auto is_absentee = [](const Witness& witness) { return witness.is_absentee(); };
  if (std::any_of(evidence.ranks.begin(), evidence.ranks.end(), is_absentee)) return;
  const std::optional<Mismatch> mismatch = find_mismatch(evidence);
  if (!mismatch || mismatch->settled) conclude();
}

void Diagnosis::on_hearing_alarm() {
  if (group_.failure()) return;
  if (hearing_->searched) return conclude();
  std::vector<MemberId> absentees;
  for (int rank = 0; rank < group_.roster.size(); ++rank) {
    if (hearing_->evidence.ranks[rank].is_absentee()) {
      absentees.push_back(group_.roster.member(rank));
    }
  }
  hearing_->searched = true;
  group_.mesh.post(group_.id, hearing_->version, Search{group_.audience, MemberSet(absentees)});
  hearing_alarm_.ring_within(hearing_->step);
}

void Diagnosis::conclude() {
  if (const std::optional<Failure> failure = judge(hearing_->evidence)) {
    group_.fail(*failure);
  } else {
    group_.mesh.post(group_.id, hearing_->version, explain_slow_calls(hearing_->evidence));
  }
  hearing_.reset();
  hearing_alarm_.cancel();
}

}  // namespace convoke::membership
