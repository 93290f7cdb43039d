// TCP. On the wire, a message is its Header and then its payload.
#include "transports/tcp/tcp.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/aligned_buffer.hpp"
#include "base/error.hpp"

namespace convoke {
namespace {

static_assert(sizeof(Header) == 16);

class TcpChannel final : public Channel {
 public:
  TcpChannel(os::Descriptor socket, size_t largest_message)
      : socket_(std::move(socket)), largest_message_(largest_message) {}

  size_t send(std::span<const Message> queue) override {
    queue = queue.first(std::min(queue.size(), kMessagesPerWrite));
    written_ += write(queue);
    size_t sent = 0;
    for (; sent < queue.size() && written_ >= wire_size(queue[sent]); ++sent) {
      written_ -= wire_size(queue[sent]);
    }
    return sent;
  }

  const Header* peek() override {
    if (has_header_) return &header_;
    if (read_ahead() < sizeof header_) read({});
    if (read_ahead() < sizeof header_) return nullptr;
    take_read_ahead(reinterpret_cast<std::byte*>(&header_), sizeof header_);
    if (header_.size > largest_message_) {
      fail(CONVOKE_ERROR_SYSTEM, "a peer sent a message of {} bytes, but the limit is {}",
           header_.size, largest_message_);
    }
    has_header_ = true;
    placed_ = 0;
    return &header_;
  }

  const std::byte* borrow() override {
    std::byte* payload = lent_.reserve(header_.size);
    return place(payload) ? payload : nullptr;
  }

  void release() override { has_header_ = false; }

  bool receive(std::byte* destination) override {
    if (!place(destination)) return false;
    release();
    return true;
  }

  bool closed() const override { return closed_; }

  // Closing a socket that has unread bytes resets it, which drops what it has still to send.
  bool wind_down() override {
    int unread = 0;
    ::ioctl(socket_.get(), SIOCINQ, &unread);
    for (; unread > 0; unread -= static_cast<int>(ahead_.size())) {
      ::recv(socket_.get(), ahead_.data(), ahead_.size(), MSG_DONTWAIT);
    }
    pollfd broken = {socket_.get(), 0, 0};
    int unsent = 0;
    return ::ioctl(socket_.get(), SIOCOUTQNSD, &unsent) != 0 || unsent == 0 ||
           ::poll(&broken, 1, 0) > 0;
  }

  pollfd arm(Interest interest) override {
    const int events = (interest.reading ? POLLIN : 0) | (interest.writing ? POLLOUT : 0);
    return {socket_.get(), static_cast<short>(events), 0};
  }

  void disarm(short /*ready_events*/) override {}

 private:
  static constexpr size_t kMessagesPerWrite = 64;

  static size_t wire_size(const Message& message) { return sizeof(Header) + message.header.size; }

  // One system call for all the headers and payloads that are still to go.
  size_t write(std::span<const Message> queue) {
    std::array<iovec, 2 * kMessagesPerWrite> parts;
    size_t count = 0;
    size_t skip = written_;
    const auto add = [&](const void* data, size_t size) {
      if (skip < size) {
        parts[count++] = {static_cast<char*>(const_cast<void*>(data)) + skip, size - skip};
      }
      skip -= std::min(skip, size);
    };
    for (const Message& message : queue) {
      add(&message.header, sizeof(Header));
      add(message.data, message.header.size);
    }
    const msghdr request = {.msg_iov = parts.data(), .msg_iovlen = count};
    return bytes_moved(::sendmsg(socket_.get(), &request, MSG_DONTWAIT | MSG_NOSIGNAL));
  }

  bool place(std::byte* destination) {
    placed_ += take_read_ahead(destination + placed_, header_.size - placed_);
    if (placed_ < header_.size) placed_ += read({destination + placed_, header_.size - placed_});
    return placed_ == header_.size;
  }

  // Fills `wanted`, and in the same system call reads ahead. Returns the bytes put in `wanted`.
  size_t read(std::span<std::byte> wanted) {
    std::memmove(ahead_.data(), ahead_.data() + ahead_begin_, read_ahead());
    ahead_end_ -= std::exchange(ahead_begin_, 0);
    iovec parts[] = {{wanted.data(), wanted.size()},
                     {ahead_.data() + ahead_end_, ahead_.size() - ahead_end_}};
    msghdr request = {.msg_iov = parts, .msg_iovlen = 2};
    const size_t size = bytes_moved(
        wanted.empty() ? ::recv(socket_.get(), parts[1].iov_base, parts[1].iov_len, MSG_DONTWAIT)
                       : ::recvmsg(socket_.get(), &request, MSG_DONTWAIT));
    const size_t placed = std::min(size, wanted.size());
    ahead_end_ += size - placed;
    return placed;
  }

  size_t read_ahead() const { return ahead_end_ - ahead_begin_; }

  size_t take_read_ahead(std::byte* destination, size_t most) {
    const size_t size = std::min(most, read_ahead());
    std::copy_n(ahead_.data() + ahead_begin_, size, destination);
    ahead_begin_ += size;
    return size;
  }

  size_t bytes_moved(ssize_t result) {
    if (result > 0) return static_cast<size_t>(result);
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    // These are this rank's faults, for which the peer must not be blamed.
    if (result < 0 && (errno == EFAULT || errno == ENOMEM || errno == ENOBUFS || errno == EBADF)) {
      fail_with_errno("move a buffer over TCP");
    }
    closed_ = true;
    return 0;
  }

  os::Descriptor socket_;
  size_t largest_message_;
  bool closed_ = false;

  size_t written_ = 0;  // of the first message in the queue, with its header

  bool has_header_ = false;
  Header header_;
  size_t placed_ = 0;
  AlignedBuffer lent_;

  // A small message comes with its header, in one system call.
  size_t ahead_begin_ = 0;
  size_t ahead_end_ = 0;
  std::array<std::byte, 8192 + sizeof(Header)> ahead_;
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(const LaneShape& shape) : largest_message_(shape.largest_message) {}

  std::unique_ptr<Channel> open(int /*peer*/, Connection connection) override {
    return std::make_unique<TcpChannel>(std::move(connection.socket), largest_message_);
  }

 private:
  size_t largest_message_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const LaneShape& shape) {
  return std::make_unique<TcpTransport>(shape);
}

}  // namespace convoke
