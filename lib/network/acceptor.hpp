// Accepts connections and takes them through the handshake. Anyone can connect, so what a stranger
// may hold is bounded: one descriptor, for a few seconds, and only until it is the oldest of too
// many.
#pragma once

#include <list>

#include "network/address.hpp"
#include "network/handshake.hpp"

namespace convoke::network {

inline constexpr size_t kMostStrangers = 64;

class Acceptor {
 public:
  // Nothing for a Unix socket.
  using Source = std::optional<IpAddress>;

  class Service {
   public:
    virtual ~Service() = default;

    // The connection closes when this ends, unless it has been moved away. It may throw
    // BrokenStream.
    virtual Async<> serve(Stream& stream, Source source) = 0;

    virtual void on_refused(const Greeting& /*refusal*/, Source /*source*/) {}
    virtual void on_out_of_descriptors(std::string message) = 0;
  };

  // It borrows the listeners. While `capacity` visitors are being served, others wait in the
  // kernel's backlog.
  Acceptor(EventLoop& loop, std::span<const os::Descriptor> listeners, Credentials credentials,
           size_t capacity, Service& service);

 private:
  struct Visitor {
    Stream stream;
    Source source;
    bool is_known = false;
    Task task;
  };
  using Visit = std::list<Visitor>::iterator;

  Async<> listen(int listener);
  void welcome(os::Descriptor socket, Source source);
  Async<> attend(Visit visit);

  EventLoop& loop_;
  const Credentials credentials_;
  const size_t capacity_;
  Service& service_;

  // Oldest first. They are kept apart so that strangers never displace one who has the key.
  std::list<Visitor> strangers_;
  std::list<Visitor> known_;
  std::vector<Task> listening_;
};

}  // namespace convoke::network
