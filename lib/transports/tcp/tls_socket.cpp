#include "transports/tcp/tls_socket.hpp"

#include <algorithm>
#include <cerrno>

#include "base/copy.hpp"

namespace convoke::tcp {
namespace {

using Plaintext = std::array<char, network::Tls::kLargestPlaintext>;

size_t copy_what_fits(std::span<char> to, std::string_view from) {
  const size_t size = std::min(to.size(), from.size());
  copy(to.data(), from.data(), size);
  return size;
}

// As much of the parts, from `offset` on, as one record holds. It is copied only if it is in
// pieces.
std::string_view next_plaintext(std::span<const iovec> parts, size_t offset, Plaintext& joined) {
  size_t size = 0;
  for (const iovec& part : parts) {
    std::string_view bytes(static_cast<const char*>(part.iov_base), part.iov_len);
    const size_t skipped = std::min(offset, bytes.size());
    offset -= skipped;
    bytes.remove_prefix(skipped);
    if (size == 0 && bytes.size() >= joined.size()) return bytes.substr(0, joined.size());
    size += copy_what_fits(std::span(joined).subspan(size), bytes);
    if (size == joined.size()) break;
  }
  return {joined.data(), size};
}

}  // namespace

TlsSocket::TlsSocket(std::shared_ptr<network::LaneSocket> socket, std::unique_ptr<network::Tls> tls,
                     CiphertextBuffer::Pool& pool, RankPair ranks)
    : KernelSocket(std::move(socket)), tls_(std::move(tls)), ranks_(ranks), input_(pool) {
  tls_->use_buffers(*this);
}

// The caller offers again what was not written, so the unsent records hold the parts' first bytes.
size_t TlsSocket::write(std::span<iovec> parts) {
  size_t size = 0;
  for (const iovec& part : parts) size += part.iov_len;
  size_t written = 0;
  while (written < size) {
    if (unsent_.empty()) encrypt(parts, written, size);
    if (unsent_.empty()) break;
    written += send_records(size - written);
    if (!unsent_.empty()) break;
  }
  return written;
}

void TlsSocket::encrypt(std::span<const iovec> parts, size_t begin, size_t end) {
  Plaintext joined;
  while (begin < end && unsent_.size() < kRecordsPerCall) {
    is_encrypting_ = true;
    const ssize_t result = tls_->write(next_plaintext(parts, begin, joined));
    is_encrypting_ = false;
    const size_t taken = checked(result);
    if (taken == 0) return;
    unsent_.push({taken, queued_});
    begin += taken;
  }
}

// Returns how many bytes of plaintext were in the records that it finished sending.
size_t TlsSocket::send_records(size_t plaintext_left) {
  for (const Record& record : unsent_.items()) plaintext_left -= record.plaintext;
  const uint64_t sent = lock()->stream.flush(plaintext_left > 0);

  size_t finished = 0;
  for (; !unsent_.empty() && sent >= unsent_.front().end; unsent_.pop(1)) {
    finished += unsent_.front().plaintext;
  }
  return finished;
}

// It returns less than is wanted only when the kernel has no more, so it is then safe to sleep.
size_t TlsSocket::read(std::span<std::byte> wanted) {
  const std::span<char> room(reinterpret_cast<char*>(wanted.data()), wanted.size());
  size_t size = 0;
  while (size < room.size()) {
    // Polling an idle connection need not involve libssl.
    if (!has_read_ahead() && !tls_->is_mid_record() && !read_ahead()) break;
    const size_t more = checked(tls_->read(room.subspan(size)));
    if (more == 0) break;
    size += more;
  }
  return size;
}

// Padding ends where a record does, and libssl asks for no byte beyond that.
size_t TlsSocket::discard(size_t most) {
  Plaintext unwanted;
  size_t size = 0;
  while (size < most) {
    is_discarding_ = true;
    const ssize_t result = tls_->read({unwanted.data(), std::min(most - size, unwanted.size())});
    is_discarding_ = false;
    // No call waits for padding, so its sender may well pause within a record.
    if (result < 0 && (errno == EAGAIN || errno == ETIMEDOUT)) break;
    size += checked(result);
  }
  return size;
}

size_t TlsSocket::take_ciphertext(std::span<char> buffer) {
  if (input_.empty() && is_discarding_) return receive_ciphertext(buffer);
  if (input_.empty() && !read_ahead()) return 0;
  const size_t size = copy_what_fits(buffer, input_.bytes());
  input_.consume(size);
  return size;
}

size_t TlsSocket::put_ciphertext(std::string_view bytes) {
  if (!is_encrypting_) return bytes.size();  // an alert, which is dropped
  queued_ = lock()->stream.queue(bytes);
  return bytes.size();
}

bool TlsSocket::read_ahead() {
  return input_.append([this](std::span<char> room) { return receive_ciphertext(room); }) > 0;
}

size_t TlsSocket::receive_ciphertext(std::span<char> room) {
  iovec part = {room.data(), room.size()};
  return lock()->stream.receive({&part, 1});
}

size_t TlsSocket::checked(ssize_t result) const {
  if (result > 0) return static_cast<size_t>(result);
  if (errno == EAGAIN) return 0;
  fail_with_tls_error(errno, ranks_);
}

}  // namespace convoke::tcp
