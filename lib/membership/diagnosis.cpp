#include "membership/diagnosis.hpp"

#include <algorithm>

namespace convoke::membership {
namespace {

// A connection often closes just before the announcement that explains it comes.
constexpr Duration kTimeToHearWhy = 15ms;

// The coordinator waits this long for replies, plus the time to read them all. It is longer than a
// delayed TCP acknowledgement, so by the repeat it is known whether a silent rank's host responds.
constexpr Duration kReplyTime = 220ms;

// A slow call is not a failure, so routine queries about one are spaced out and expire slowly.
constexpr Duration kRoutineInterval = 900ms;
constexpr Duration kRoutineExpiry = 3s;
constexpr Duration kUrgentExpiry = 2 * kReplyTime + 60ms;

constexpr uint32_t kUrgentPrecedence = 1U << 31;

// Removes ranks that do not exist. Returns false if the report needed one and has none left.
bool check(FailureReport& report, const Roster& roster) {
  using enum FailureReport::Kind;
  report.ranks = roster.checked(std::move(report.ranks));
  return !report.ranks.empty() || (report.kind != closed && report.kind != mismatch);
}

}  // namespace

void Diagnosis::report(FailureReport report) {
  using enum FailureReport::Kind;
  if (group_.failure()) return;
  if (!check(report, group_.roster)) report.kind = deadline;
  if (report.kind == slow) slow_calls_.add(report);
  if (has_fatal_report() && severity(report) <= severity(*report_)) return;
  report_ = std::move(report);
  if (has_fatal_report()) {
    const Duration limit = longest_diagnosis(group_.roster.size()) - 50ms;
    failure_due_ = std::min(failure_due_, group_.context.now() + limit);
    last_resort_timer_.fire_by(failure_due_);
  }
  if (fail_if_peer_has_gone()) return;
  if (is_running()) group_.router.reply(Topic::of<StatusQuery>(group_.id), status());
  query_timer_.fire_within(report_->kind == closed ? kTimeToHearWhy : Duration{});
}

void Diagnosis::on_silence() {
  suspects_silence_ = true;
  query_timer_.fire_within({});
}

void Diagnosis::on_presence(int rank) {
  if (group_.failure() || fail_if_peer_has_gone()) return;
  if (own_query_) {
    add_presence(own_query_->snapshot, rank);
    check_timer_.fire_within(group_.check_interval());
  } else if (running_ && running_->coordinator == group_.roster.member(rank) &&
             group_.is_gone(rank)) {
    running_.reset();
    query_timer_.fire_within({});
  }
}

void Diagnosis::on_query(const Announcement& announcement, const StatusQuery& query) {
  if (group_.failure()) return;
  if (!running_ || !running_->version.same_attempt(announcement.version)) {
    follow(announcement, query);
  }
  group_.sample_activity();
  group_.router.reply(announcement.topic(), status());
}

void Diagnosis::on_result(const Announcement& announcement, const QueryResult& result) {
  if (!running_ || !running_->version.same_attempt(announcement.version)) return;
  running_.reset();
  slow_calls_.log(result);
  if (!has_fatal_report()) report_.reset();
  query_timer_.fire_within({});
}

void Diagnosis::on_status(int rank, RankStatus status) {
  if (!own_query_) return;
  status.activity.waiting_for = group_.roster.checked(std::move(status.activity.waiting_for));
  if (status.report && !check(*status.report, group_.roster)) status.report.reset();
  own_query_->snapshot.ranks[rank].status = std::move(status);
  check_timer_.fire_within(group_.check_interval());
}

void Diagnosis::on_link_status(const LinkStatus& link) {
  const std::optional<int> rank = group_.roster.rank_of(link.member);
  if (own_query_ && rank) own_query_->snapshot.ranks[*rank].links.push_back(link);
}

void Diagnosis::resign() {
  if (!own_query_ || group_.failure()) return;
  group_.router.announce(group_.id, own_query_->version, QueryResult{});
}

void Diagnosis::query_if_needed() {
  const Time now = group_.context.now();
  const bool urgent = has_fatal_report() || suspects_silence_;
  if (group_.failure() || (!urgent && !report_)) return;
  if (is_running() && (running_->urgent || !urgent)) return query_timer_.fire_by(running_->expires);
  if (!urgent && now < next_routine_query_) return query_timer_.fire_by(next_routine_query_);
  own_turn_ = std::min(own_turn_, now + group_.stagger());
  if (now < own_turn_) return query_timer_.fire_by(own_turn_);

  const Version version{group_.router.next_round(Topic::of<StatusQuery>(group_.id)),
                        group_.precedence() | (urgent ? kUrgentPrecedence : 0)};
  group_.router.announce(
      group_.id, version,
      StatusQuery{group_.roster.member_set(), {}, report_ ? report_->call.sequence : 0, urgent});
}

// A new query replaces the one that was running, this rank's own included.
void Diagnosis::follow(const Announcement& announcement, const StatusQuery& query) {
  const Time now = group_.context.now();
  const Duration gather_time = group_.gather_time();
  running_ = {announcement.version, announcement.author, query.urgent,
              now + (query.urgent ? kUrgentExpiry : kRoutineExpiry) + 2 * gather_time};
  queried_sequence_ = query.sequence;
  next_routine_query_ = now + kRoutineInterval + gather_time;
  own_turn_ = kNever;
  if (query.urgent) suspects_silence_ = false;

  own_query_.reset();
  replies_timer_.cancel();
  if (announcement.author == group_.context.self) {
    // A rank that takes over from a stopped coordinator has less time left before the failure is
    // due.
    const Duration wait = std::min(kReplyTime + gather_time, (failure_due_ - now) / 5 * 2);
    own_query_.emplace(OwnQuery{announcement.version, local_snapshot(), wait});
    replies_timer_.fire_within(wait);
  }
  query_timer_.fire_within({});
}

// If a call needs a rank that is known to have gone, the cause is clear without a query. The
// exception is a rank that left after making a different call, which is a mismatch.
bool Diagnosis::fail_if_peer_has_gone() {
  if (!report_ || report_->kind != FailureReport::Kind::closed) return false;
  if (group_.presence(report_->ranks[0]) == Presence::present) return false;
  const Snapshot snapshot = local_snapshot();
  if (find_mismatch(snapshot)) return false;
  group_.fail(find_root_cause(snapshot).value());
  return true;
}

// No query has ended in time, so this rank fails the group on what it knows itself. It blames only
// the ranks that it is waiting for, not all that it has not heard from.
void Diagnosis::fail_without_coordinator() {
  if (group_.failure()) return;
  if (own_query_ && own_query_->version.step > 0) conclude();
  if (report_->kind != FailureReport::Kind::deadline) {
    return group_.fail(find_root_cause(local_snapshot()).value());
  }
  const std::vector<int>& ranks = report_->ranks;
  const std::string message =
      text("{} did not deliver in time for {} on rank {}, and the ranks could not agree on why",
           ranks.empty() ? "the other ranks" : group_.roster.name(ranks), describe(report_->call),
           group_.self);
  group_.fail({{CONVOKE_ERROR_TIMEOUT, message, ranks}, report_->call.sequence});
}

// All the statuses go to one rank, so in a large group each holds only a few calls: the latest, and
// those just before the one that the query is about.
RankStatus Diagnosis::status() const {
  constexpr int kCallsInAllStatuses = 65536;
  const uint64_t count = std::clamp(kCallsInAllStatuses / group_.roster.size(), 2, 64);
  Activity activity = group_.observer->activity();
  const uint64_t latest = activity.recent_calls.empty() ? 0 : activity.recent_calls.back().sequence;
  std::erase_if(activity.recent_calls, [&](const Call& call) {
    const auto leads_up_to = [&](uint64_t end) { return end - call.sequence < count; };
    return !leads_up_to(latest) && !leads_up_to(queried_sequence_);
  });
  activity.waiting_for = group_.roster.checked(std::move(activity.waiting_for));
  return {true, std::move(activity), group_.since_last_call(), report_};
}

Snapshot Diagnosis::local_snapshot() const {
  Snapshot snapshot{group_.roster, group_.liveness.peer_timeout()};
  for (const int rank : group_.absent_ranks()) add_presence(snapshot, rank);
  snapshot.ranks[group_.self].status = status();
  return snapshot;
}

void Diagnosis::add_presence(Snapshot& snapshot, int rank) const {
  RankInfo& info = snapshot.ranks[rank];
  info.presence = group_.presence(rank);
  const Activity* last = group_.last_activity(rank);
  if (last != nullptr && !info.answered()) {
    info.status = {.opened = true, .activity = {last->recent_calls, last->finished}};
  }
}

void Diagnosis::conclude_if_complete() {
  if (!own_query_ || group_.failure() || !own_query_->snapshot.unresponsive().empty()) return;
  const std::optional<Mismatch> mismatch = find_mismatch(own_query_->snapshot);
  if (!mismatch || mismatch->settled) conclude();
}

void Diagnosis::repeat_or_conclude() {
  if (group_.failure()) return;
  if (own_query_->version.step++ > 0) return conclude();
  std::vector<MemberId> members = own_query_->snapshot.unresponsive();
  for (int& member : members) member = group_.roster.member(member);
  group_.router.announce(group_.id, own_query_->version,
                         StatusQuery{group_.roster.member_set(), RangeSet::of(std::move(members)),
                                     queried_sequence_, running_ && running_->urgent});
  replies_timer_.fire_within(own_query_->wait);
}

void Diagnosis::conclude() {
  if (const std::optional<Failure> failure = find_root_cause(own_query_->snapshot)) {
    group_.fail(*failure);
  } else {
    group_.router.announce(group_.id, own_query_->version,
                           explain_slow_calls(own_query_->snapshot));
  }
  own_query_.reset();
  replies_timer_.cancel();
}

}  // namespace convoke::membership
