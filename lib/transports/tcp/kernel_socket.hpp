// The part of a Socket that is the same with and without encryption.
#pragma once

#include <memory>

#include "network/failover/lane_socket.hpp"
#include "transports/tcp/network.hpp"

namespace convoke::tcp {

class KernelSocket : public Socket {
 public:
  bool has_room() final { return socket_->has_room(); }
  bool has_hung_up() const final { return lock()->stream.has_hung_up(); }
  bool is_drained() const final { return !has_read_ahead() && lock()->stream.is_drained(); }
  bool was_read_interrupted() const final { return lock()->stream.was_read_interrupted(); }
  os::TcpFlow status() final { return lock()->stream.status(); }
  void limit_unsent(size_t bytes) final { socket_->limit_unsent(bytes); }
  void shut_down() final { lock()->stream.shut_down(); }

  void acknowledge() final {
    if (!has_read_ahead()) os::acknowledge_now(socket_->fd());
  }

 protected:
  explicit KernelSocket(std::shared_ptr<network::LaneSocket> socket) : socket_(std::move(socket)) {}

  // Whether `read` has taken bytes from the socket that it has not given out.
  virtual bool has_read_ahead() const = 0;

  network::LaneSocket::Lock lock() const { return socket_->lock(); }

 private:
  std::shared_ptr<network::LaneSocket> socket_;
};

}  // namespace convoke::tcp
