// Turns the ranks' failure reports into one failure for the whole group.
//
// A rank with a report queries all the others for their status, unless a query is running already.
// If several query at once, the highest version wins, and its author coordinates. It repeats the
// query once if some ranks do not reply, then finds the root cause and announces it.
#pragma once

#include <optional>

#include "membership/open_group.hpp"
#include "membership/root_cause.hpp"
#include "membership/slow_calls.hpp"

namespace convoke::membership {

class Diagnosis {
 public:
  explicit Diagnosis(OpenGroup& group) : group_(group) {}

  void report(FailureReport report);
  void on_silence();
  void on_presence(int rank);

  void on_query(const Announcement& announcement, const StatusQuery& query);
  void on_result(const Announcement& announcement, const QueryResult& result);
  void on_status(int rank, RankStatus status);
  void on_link_status(const LinkStatus& link);

  // The group is closing: others must not wait for this member to finish its query.
  void resign();

 private:
  struct Running {
    Version version;
    MemberId coordinator;
    bool urgent;
    Time expires;
  };

  struct OwnQuery {
    Version version;  // step 1 is the repeat
    Snapshot snapshot;
    Duration wait;  // for the replies to each step
  };

  bool has_fatal_report() const { return report_ && severity(*report_) > 0; }
  bool is_running() const { return running_ && group_.context.now() < running_->expires; }
  void query_if_needed();
  void follow(const Announcement& announcement, const StatusQuery& query);
  bool fail_if_peer_has_gone();
  void fail_without_coordinator();
  RankStatus status() const;
  Snapshot local_snapshot() const;
  void add_presence(Snapshot& snapshot, int rank) const;
  void conclude_if_complete();
  void repeat_or_conclude();
  void conclude();

  OpenGroup& group_;
  SlowCalls slow_calls_{group_};
  std::optional<FailureReport> report_;  // the most severe
  Time failure_due_ = kNever;
  bool suspects_silence_ = false;
  std::optional<Running> running_;
  uint64_t queried_sequence_ = 0;
  Time next_routine_query_;
  Time own_turn_ = kNever;
  std::optional<OwnQuery> own_query_;
  Timer query_timer_{group_.context.timers, [this] { query_if_needed(); }};
  Timer check_timer_{group_.context.timers, [this] { conclude_if_complete(); }};
  Timer replies_timer_{group_.context.timers, [this] { repeat_or_conclude(); }};
  Timer last_resort_timer_{group_.context.timers, [this] { fail_without_coordinator(); }};
};

}  // namespace convoke::membership
