// One rank's control plane: the identity, listener and control thread that a root communicator and
// all its descendants share. Any thread may call; only join, the destructor and the two
// that give figures block.
#pragma once

#include <memory>
#include <span>
#include <stop_token>

#include "membership/membership.hpp"
#include "network/join_options.hpp"
#include "network/path_meters.hpp"
#include "status/call_clock.hpp"
#include "status/report.hpp"

namespace convoke {

class Job {
 public:
  // Meets the other ranks and connects the control graph, within options.timeout.
  static std::shared_ptr<Job> join(const JoinOptions& options, MemberFacts facts,
                                   const std::stop_token& stop);

  class ControlThread;
  explicit Job(std::shared_ptr<ControlThread> thread);
  Job(const Job&) = delete;

  // Delivers what has been sent and announced, and says goodbye. A peer that takes nothing is given
  // some seconds. It must not run on the control thread.
  ~Job();

  MemberId self() const;
  std::span<const Member> members() const;

  // The lanes of all its communicators keep it.
  std::shared_ptr<status::CallClock> call_clock() const;

  // Every rank's figures, and this rank's paths.
  status::Report survey();
  network::PathReadings read_paths();

  // Has the control thread call the protocol.
  template <class... Args>
  void post(void (Membership::*method)(Args...), std::type_identity_t<Args>... arguments) {
    post([method, ... arguments = std::move(arguments)](Membership& membership) mutable {
      (membership.*method)(std::move(arguments)...);
    });
  }

 private:
  void post(std::function<void(Membership&)> call);

  const std::shared_ptr<ControlThread> thread_;
};

}  // namespace convoke
