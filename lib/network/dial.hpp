// Gets one connection: races the member's routes, then claims the winner.
#pragma once

#include <optional>
#include <string>

#include "network/race.hpp"

namespace convoke::network {

// A socket whose handshake is over.
struct Established {
  Target target;
  ConnectionId id = 0;
  bool local = false;
  Watch watch;
  os::Mapping segment;  // of a local lane
  bool dialled_here = false;
};

struct FailedDial {
  DialFailure failure;
  bool other_secret = false;
};

class Dial {
 public:
  // Each is called from the loop, ends the dial, and must destroy it.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void on_dialled(Established connection) = 0;
    virtual void on_dial_failed(Target target, FailedDial failed) = 0;
  };

  // `replaces` is as in DiallerHandshake::claim.
  Dial(DialContext context, Target target, ConnectionId replaces, Duration timeout,
       Observer& observer);

  bool has_claim_outstanding() const { return claimed_ != nullptr; }

  // What has been tried so far, and the setting that might help.
  std::string describe_attempts() const;

 private:
  bool both_allow(convoke_transport transport) const;
  bool may_use_local_socket() const;
  bool may_use_rdma() const;
  bool may_use_tcp() const;
  std::string advice() const;

  void expire_at(Time due);
  std::vector<Route> tcp_routes();
  void resort_to_management_later();
  void start_race();
  void on_race_ended(Race::Outcome outcome);
  void claim(Path path);
  bool pass_segment();
  void on_verdict(std::string_view bytes);
  void race_again(std::string setback);
  void fail(Race::Outcome outcome);

  DialContext context_;
  Target target_;
  ConnectionId replaces_;
  Duration timeout_;
  Observer& observer_;

  std::optional<Race> race_;
  std::unique_ptr<Path> claimed_;
  Time claim_expires_;
  std::string setback_;  // why the last claim came to nothing
  os::Mapping segment_;  // passed with the outstanding claim
  bool segments_pass_ = true;
  Time congested_since_ = kNever;  // when passing a segment first had to wait
  int refusals_ = 0;

  // A lane keeps off the management network. One that may use RDMA keeps off it only until its
  // other routes have had their time.
  enum class Management : uint8_t { barred, held_back, allowed };
  Management management_ = Management::barred;
  Timer last_resort_;

  Timer deadline_;
  Timer pause_;
  Backoff backoff_;
};

}  // namespace convoke::network
