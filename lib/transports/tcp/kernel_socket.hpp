// Every read and write of a stream's connections.
#pragma once

#include <array>
#include <memory>

#include "os/descriptor.hpp"
#include "transports/tcp/frame.hpp"
#include "transports/tcp/network.hpp"

namespace convoke::tcp {

class KernelSocket final : public Socket {
 public:
  explicit KernelSocket(std::shared_ptr<const os::Descriptor> socket)
      : socket_(std::move(socket)) {}

  size_t write(std::span<iovec> parts) override;
  size_t read(std::span<std::byte> wanted) override;
  size_t discard(size_t most) override;
  bool has_room() override;
  bool has_hung_up() const override { return hung_up_; }
  bool is_drained() const override { return at_end_ && buffered() == 0; }
  os::TcpFlow status() override;
  void limit_unsent(size_t bytes) override;
  void acknowledge() override;
  void shut_down() override;

 private:
  int fd() const { return socket_->get(); }
  size_t buffered() const { return ahead_end_ - ahead_begin_; }
  size_t take_buffered(std::span<std::byte> wanted);
  size_t bytes_read(ssize_t result);
  size_t bytes_moved(ssize_t result);

  std::shared_ptr<const os::Descriptor> socket_;
  bool hung_up_ = false;
  bool at_end_ = false;

  // A small message comes with its frame, in one system call.
  size_t ahead_begin_ = 0;
  size_t ahead_end_ = 0;
  std::array<std::byte, 8192 + sizeof(Frame)> ahead_;
};

}  // namespace convoke::tcp
