// The thread that runs one rank's network and membership protocol.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "membership/membership.hpp"
#include "network/connection_manager.hpp"
#include "rendezvous/meeting.hpp"

namespace convoke {

class ControlThread {
 public:
  // Starts the thread, which shares ownership until it ends.
  static std::shared_ptr<ControlThread> start(const JoinOptions& options, Meeting meeting,
                                              std::vector<network::InterfaceAddress> interfaces,
                                              Time deadline);

  ControlThread(const JoinOptions& options, Meeting meeting,
                std::vector<network::InterfaceAddress> interfaces, Time deadline);

  MemberId self() const { return self_; }
  std::span<const Member> members() const { return members_; }

  // Blocks until this rank is part of the control graph, or throws.
  void await_neighbours(const std::stop_token& stop);

  void post(std::function<void(Membership&)> call);

  // Says goodbye, closes every socket and ends the thread. Only the first call does anything.
  void leave();

 private:
  void run();
  Time check_start_up();
  void end_start_up(std::optional<Error> error);

  const MemberId self_;
  const std::vector<Member> members_;

  network::EventLoop loop_;
  network::Listeners listeners_;
  std::optional<network::ConnectionManager> connections_;
  std::unique_ptr<Membership> membership_;
  bool is_leaving_ = false;

  const Time start_time_ = Clock::now();
  const Time start_up_deadline_;
  Time hopeless_deadline_ = kNever;
  Time probes_deadline_ = kNever;

  std::mutex mutex_;
  std::condition_variable_any start_up_ended_;
  bool starting_ = true;  // the control thread, its only writer, reads it without the lock
  std::optional<Error> start_up_error_;
  std::thread thread_;
};

}  // namespace convoke
