// A lane's TCP socket. The lane moves the bytes. The control thread monitors the socket, replaces
// its connection when that fails, and delivers what it still holds after the lane has closed it.
//
// The descriptor's number never changes, but the connection behind it does.
#pragma once

#include <poll.h>

#include <functional>
#include <mutex>

#include "network/failover/resumable_stream.hpp"
#include "os/descriptor.hpp"

namespace convoke::network {

class LaneSocket final : private Carrier {
 public:
  // What the socket carries, which decides whether it may cross the management network.
  enum class Use : uint8_t {
    signalling,  // for an RDMA transport
    payload,
    shared_route,  // signalling, for a libfabric provider whose own sockets take the same route
  };

  // How often the control thread must check it.
  enum class Monitoring : uint8_t { none, occasional, close, urgent };

  // What both threads use, under the lock.
  struct Shared {
    ResumableStream stream;
    Use use = Use::signalling;
    bool is_awaited = false;                   // a call sleeps on it
    bool needs_peer_lane = false;              // the peer's lane must read it, even between calls
    bool is_closed = false;                    // the lane has closed it
    std::string crossing;                      // as AddressBook::management_crossing
    Monitoring monitoring = Monitoring::none;  // the level that the control thread knows of

    // Tells the lane that the connection has changed, or that bytes wait which no poll would show.
    std::function<void()> wake_lane;
    std::function<void()> wake_keeper;
  };

  class Lock {
   public:
    explicit Lock(LaneSocket& socket) : shared_(socket.shared_), lock_(socket.mutex_) {}
    Lock(const Lock&) = delete;
    ~Lock();

    Shared* operator->() const { return &shared_; }
    Shared& operator*() const { return shared_; }

   private:
    Shared& shared_;
    std::lock_guard<std::mutex> lock_;
  };

  explicit LaneSocket(os::Descriptor socket, bool may_resume = false)
      : fd_(socket.get()), socket_(std::move(socket)), shared_{{*this, may_resume}} {}

  Lock lock() { return Lock(*this); }
  int fd() const { return fd_; }

  // ---- For the lane. ----

  // What to sleep on. Its descriptor is -1 while the connection is being replaced.
  pollfd handle(short events);

  // Whether a write would take something. If not, `handle` becomes ready when it would.
  bool has_room();

  // As os::limit_unsent_bytes, for this connection and the later ones.
  void limit_unsent(size_t bytes);

  // These throw if the socket's route crosses the management network. Call one before sending
  // payload.
  void check_route();
  void set_use(Use use);

  void wake_lane();
  void close();

  // ---- For the control thread. ----

  // As in ResumableStream. `detach` also resets the old connection. `resume` fails if payload would
  // cross the management network.
  uint64_t detach();
  bool resume(const os::Descriptor& connection, uint64_t peer_has_received, bool is_detour);
  void end();

 private:
  ssize_t send(std::span<iovec> parts, int flags) override;
  ssize_t receive(std::span<iovec> parts, int flags) override;
  size_t unread() override { return os::unread_bytes(fd_); }
  os::TcpFlow status() override { return os::read_flow(fd_); }
  void shut_down() override;

  const int fd_;
  std::mutex mutex_;
  os::Descriptor socket_;  // closed at once if the lane closes with nothing to deliver
  size_t unsent_limit_ = 0;
  Shared shared_;
};

}  // namespace convoke::network
