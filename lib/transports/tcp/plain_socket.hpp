// A connection that carries plain text, which is read straight into the callers' buffers.
#pragma once

#include <array>

#include "transports/tcp/frame.hpp"
#include "transports/tcp/kernel_socket.hpp"

namespace convoke::tcp {

class PlainSocket final : public KernelSocket {
 public:
  explicit PlainSocket(std::shared_ptr<network::LaneSocket> socket)
      : KernelSocket(std::move(socket)) {}

  size_t write(std::span<iovec> parts) override;
  size_t read(std::span<std::byte> wanted) override;
  size_t discard(size_t most) override;

 private:
  bool has_read_ahead() const override { return buffered() > 0; }
  size_t buffered() const { return ahead_end_ - ahead_begin_; }
  size_t take_buffered(std::span<std::byte> wanted);

  // Reading ahead brings a small message together with its frame, in one system call.
  size_t ahead_begin_ = 0;
  size_t ahead_end_ = 0;
  std::array<std::byte, 8192 + sizeof(Frame)> ahead_;
};

}  // namespace convoke::tcp
