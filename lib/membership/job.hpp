// One rank's control plane: the identity, listener and control thread that a root communicator and
// all its descendants share. Any thread may call it. Only `join`, the destructor, `survey` and
// `read_paths` block.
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

  // Delivers what has been sent and announced, and says goodbye. It waits some seconds for a peer
  // that is not reading. It must not run on the control thread.
  ~Job();

  MemberId self() const;
  std::span<const Member> members() const;

  // Times the calls of all the job's communicators, for `convoke status`.
  std::shared_ptr<status::CallClock> call_clock() const;

  // Every rank's status, and the state of this rank's TCP paths.
  status::Report survey();
  network::PathReadings read_paths();

  // Calls a method of the membership protocol on the control thread, without waiting.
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
