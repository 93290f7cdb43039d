// Accepts connections and takes them through the handshake. Anyone can connect, so a connection
// that has not identified itself as the job's is limited: it holds one descriptor for a few
// seconds, and the oldest is dropped when there are too many.
#pragma once

#include <list>

#include "network/address.hpp"
#include "network/handshake.hpp"

namespace convoke::network {

inline constexpr size_t kMostUnidentified = 64;

class Acceptor {
 public:
  // The dialler's address, or nothing on a Unix socket.
  using Source = std::optional<IpAddress>;

  class Service {
   public:
    virtual ~Service() = default;

    // Serves a connection that has passed the handshake. The connection closes when this ends,
    // unless it has been moved away. It may throw BrokenStream.
    virtual Async<> serve(Stream& stream, Source source) = 0;

    virtual void on_refused(const Greeting& /*refusal*/, Source /*source*/) {}
    virtual void on_out_of_descriptors(std::string message) = 0;
  };

  // The listeners must outlive it. While `capacity` identified connections are being served, new
  // ones wait in the kernel's backlog.
  Acceptor(EventLoop& loop, std::span<const os::Descriptor> listeners, Credentials credentials,
           size_t capacity, Service& service);

 private:
  struct Incoming {
    Stream stream;
    Source source;
    bool is_identified = false;
    Task task;
  };
  using Entry = std::list<Incoming>::iterator;

  Async<> listen(int listener);
  void add(os::Descriptor socket, Source source);
  Async<> handle(Entry entry);

  EventLoop& loop_;
  const Credentials credentials_;
  const size_t capacity_;
  Service& service_;

  // Oldest first. With two lists, a flood of unidentified connections cannot evict an identified
  // one.
  std::list<Incoming> unidentified_;
  std::list<Incoming> identified_;
  std::vector<Task> listening_;
};

}  // namespace convoke::network
