// Accepts connections and takes them through the handshake. Anyone can connect, so what a visitor
// may hold is bounded: one descriptor, a few bytes, and only until it is the oldest of too many.
#pragma once

#include <list>
#include <optional>

#include "network/dial.hpp"
#include "network/listeners.hpp"

namespace convoke::network {

inline constexpr size_t kMostStrangers = 64;

class Acceptor {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;

    // Whether a claim may become the target's one connection.
    virtual bool admits(const Target& target, ConnectionId replaces) const = 0;
    virtual void on_accepted(Established connection, std::optional<IpAddress> source) = 0;
  };

  // A member has `patience` to finish its handshake.
  Acceptor(EventLoop& loop, const Identity& identity, Listeners listeners, Duration patience,
           Observer& observer);

 private:
  struct Listener {
    Watch watch;
    Timer pause;
  };

  struct Visitor {
    Conversation conversation;
    AcceptorHandshake handshake;
    std::optional<IpAddress> source;  // none on the Unix socket
    Timer deadline;
    bool knows_job = false;
    os::Mapping segment;
  };
  using Visit = std::list<Visitor>::iterator;

  void listen(Listener& listener);
  bool accept_some(int listener);
  void welcome(os::Descriptor socket, std::optional<IpAddress> source);
  void on_hello(Visit visit, std::string_view bytes);
  void on_claim(Visit visit, std::string_view bytes);
  void on_segment(Visit visit);
  void decide(Visit visit);
  void dismiss(Visit visit);

  EventLoop& loop_;
  const Identity& identity_;
  Duration patience_;
  Observer& observer_;
  os::Descriptor beacon_;
  std::list<Listener> listeners_;

  // Oldest first. They are kept apart so that strangers never displace one who knows the job's id.
  std::list<Visitor> strangers_;
  std::list<Visitor> claimants_;
};

}  // namespace convoke::network
