#include "transports/tcp/plain_socket.hpp"

#include <algorithm>

namespace convoke::tcp {
namespace {

// Up to here, copying the parts together costs less than the kernel's handling of a list of them.
constexpr size_t kLargestJoinedWrite = 4096 + sizeof(Frame);

}  // namespace

size_t PlainSocket::write(std::span<iovec> parts) {
  size_t size = 0;
  for (const iovec& part : parts) size += part.iov_len;
  if (size > kLargestJoinedWrite) return lock()->stream.send(parts);
  std::array<std::byte, kLargestJoinedWrite> joined;
  std::byte* end = joined.data();
  for (const iovec& part : parts) {
    end = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, end);
  }
  iovec whole = {joined.data(), size};
  return lock()->stream.send({&whole, 1});
}

size_t PlainSocket::read(std::span<std::byte> wanted) {
  const size_t taken = take_buffered(wanted);
  wanted = wanted.subspan(taken);
  if (wanted.empty()) return taken;

  ahead_begin_ = ahead_end_ = 0;
  iovec parts[] = {{wanted.data(), wanted.size()}, {ahead_.data(), ahead_.size()}};
  if (wanted.size() <= sizeof(Frame)) {
    ahead_end_ = lock()->stream.receive({&parts[1], 1});
    return taken + take_buffered(wanted);
  }
  const size_t size = lock()->stream.receive(parts);
  const size_t placed = std::min(size, wanted.size());
  ahead_end_ = size - placed;
  return taken + placed;
}

size_t PlainSocket::discard(size_t most) { return lock()->stream.discard(most); }

size_t PlainSocket::take_buffered(std::span<std::byte> wanted) {
  const size_t size = std::min(wanted.size(), buffered());
  std::copy_n(ahead_.data() + ahead_begin_, size, wanted.data());
  ahead_begin_ += size;
  return size;
}

}  // namespace convoke::tcp
