// Turns failure reports into one verdict for the whole group.
//
// A member with a report opens an inquiry, unless one is running. When several do so at once, the
// mesh lets one win, and the others put their failure reports in their testimony. The winner
// judges.
#pragma once

#include <optional>

#include "membership/evidence.hpp"
#include "membership/open_group.hpp"
#include "membership/slow_calls.hpp"

namespace convoke::membership {

class Diagnosis {
 public:
  explicit Diagnosis(OpenGroup& group);

  void report(FailureReport report);
  void on_silence();
  void on_presence(int rank);

  void on_inquiry(const Bulletin& bulletin, const Inquiry& inquiry);
  void on_search(const Bulletin& bulletin);
  void on_finding(const Bulletin& bulletin, const Finding& finding);
  void on_testimony(int rank, Testimony testimony);
  void on_sightings(const Sightings& sightings);

  // The group is closing: others must not wait for this member to judge.
  void resign();

 private:
  struct Running {
    Version version;
    MemberId judge;
    bool urgent;
    Time lapses;
  };

  // This member's own inquiry.
  struct Hearing {
    Version version;
    Evidence evidence;
    Duration step;
    bool searched = false;
  };

  bool has_fatal_report() const { return report_ && gravity(*report_) > 0; }
  bool is_running() const;
  void pursue();
  bool judge_departure();
  void judge_alone();
  Testimony testimony() const;
  Evidence own_evidence() const;
  void add_presence(Evidence& evidence, int rank) const;
  void conclude_if_clear();
  void on_hearing_alarm();
  void conclude();

  OpenGroup& group_;
  SlowCalls slow_calls_;
  std::optional<FailureReport> report_;  // the gravest
  Time verdict_due_ = kNever;
  bool suspects_silence_ = false;
  std::optional<Running> running_;
  Time next_routine_inquiry_;
  std::optional<Hearing> hearing_;
  Alarm pursue_alarm_;
  Alarm hearing_alarm_;
  Alarm last_resort_alarm_;
};

}  // namespace convoke::membership
