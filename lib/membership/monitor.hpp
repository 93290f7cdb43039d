// The control thread's part in `convoke status`. It updates the recorder, and serves the tool and
// other ranks' surveys. On the lowest rank that is present, it also warns of a lasting slowdown.
#pragma once

#include <set>

#include "membership/membership.hpp"
#include "membership/recorder.hpp"
#include "network/connection_manager.hpp"
#include "status/service.hpp"
#include "status/verdict.hpp"

namespace convoke {

class Monitor {
 public:
  // All of it must outlive the monitor.
  struct Setup {
    network::EventLoop loop;
    Membership& membership;
    network::ConnectionManager& connections;
    std::shared_ptr<const status::CallClock> clock;
    std::span<const Member> members;
    MemberId self;
    uint64_t job;
    std::string job_name;
    Duration interval;  // between observations
  };

  explicit Monitor(Setup setup);
  Monitor(const Monitor&) = delete;

  void survey(std::chrono::seconds window, Duration max_wait, status::ReportCallback done);

 private:
  Async<> keep_observing();
  Async<> keep_checking();
  void update_recorder();
  void lead_or_follow();
  status::Sample sample(Duration window);
  status::Report make_report(const std::map<MemberId, std::string>& samples) const;
  bool is_first_present() const;
  void warn_of_slowdown(const status::Report& report);

  Setup setup_;
  const std::shared_ptr<Recorder> recorder_;
  const status::SocketName socket_name_;
  std::set<int> warned_ranks_;
  std::set<status::Interface> warned_interfaces_;
  std::optional<status::Service> service_;  // only while recorder_->leads()
  network::Task observer_;
  network::Task checker_;
};

}  // namespace convoke
