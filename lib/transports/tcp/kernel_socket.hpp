// What a connection is like whether or not its bytes are encrypted.
#pragma once

#include <memory>

#include "os/descriptor.hpp"
#include "transports/tcp/network.hpp"

namespace convoke::tcp {

class KernelSocket : public Socket {
 public:
  bool has_room() final;
  bool has_hung_up() const final { return hung_up_; }
  bool is_drained() const final { return at_end_ && !has_read_ahead(); }
  os::TcpFlow status() final;
  void limit_unsent(size_t bytes) final;
  void acknowledge() final;
  void shut_down() final;

 protected:
  explicit KernelSocket(std::shared_ptr<const os::Descriptor> socket)
      : socket_(std::move(socket)) {}

  // Whether `read` has taken bytes from the kernel that it has not given out.
  virtual bool has_read_ahead() const = 0;

  int fd() const { return socket_->get(); }
  bool is_at_end() const { return at_end_; }

  // These take a system call's result, and note what it says of the connection.
  size_t bytes_read(ssize_t result);
  size_t bytes_moved(ssize_t result);

 private:
  std::shared_ptr<const os::Descriptor> socket_;
  bool hung_up_ = false;
  bool at_end_ = false;
};

}  // namespace convoke::tcp
