#include "network/failover/resumable_stream.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "network/sockets.hpp"

namespace convoke::network {
namespace {

// Asking the kernel what it has delivered costs system calls, so it is done once in so many bytes.
constexpr uint64_t kBytesBetweenDrops = uint64_t{192} * 1024;

// A proxy that terminates TCP acknowledges bytes which it may yet lose. So this much is kept even
// after it has been acknowledged.
constexpr uint64_t kKeptAfterAcknowledgement = uint64_t{64} * 1024;

constexpr size_t kSmallestStreamedCopy = size_t{32} * 1024;

}  // namespace

size_t ResumableStream::send(std::span<iovec> parts) {
  if (transmitted_ < kept_.end()) flush();
  if (state_ != State::open || transmitted_ < kept_.end()) return 0;
  const size_t taken = note_sent(carrier_.send(parts, 0));
  if (!may_resume_) {
    kept_.skip(taken);
    return taken;
  }
  for (size_t left = taken; left > 0; parts = parts.subspan(1)) {
    const size_t size = std::min(left, parts[0].iov_len);
    kept_.append({static_cast<const char*>(parts[0].iov_base), size},
                 size >= kSmallestStreamedCopy ? copy_past_caches : copy);
    left -= size;
  }
  drop_acknowledged();
  return taken;
}

uint64_t ResumableStream::queue(std::string_view bytes) {
  kept_.append(bytes);
  return kept_.end();
}

uint64_t ResumableStream::flush(bool has_more) {
  std::array<iovec, 16> parts;
  while (state_ == State::open && transmitted_ < kept_.end()) {
    const std::span<iovec> offered = kept_.view(transmitted_, parts);
    size_t size = 0;
    for (const iovec& part : offered) size += part.iov_len;
    if (note_sent(carrier_.send(offered, has_more ? MSG_MORE : 0)) < size) break;
  }
  if (state_ != State::open) return sent_;
  if (is_shut_down_ && !is_replaying() && !std::exchange(has_sent_fin_, true)) carrier_.shut_down();
  drop_acknowledged();
  return sent_;
}

void ResumableStream::shut_down() {
  is_shut_down_ = true;
  flush();
}

size_t ResumableStream::note_sent(ssize_t result) {
  if (result < 0 && !would_block()) on_error(errno);
  if (result <= 0) return 0;
  transmitted_ += result;
  sent_ = std::max(sent_, transmitted_);
  return result;
}

void ResumableStream::drop_acknowledged() {
  if (!may_resume_) return kept_.drop_before(sent_);
  if (sent_ < next_drop_) return;
  next_drop_ = sent_ + kBytesBetweenDrops;
  read_status();
  kept_.drop_before(acknowledged_ - std::min(acknowledged_, kKeptAfterAcknowledgement));
}

void ResumableStream::shrink_to_fit() {
  kept_.drop_before(acknowledged_);
  kept_.shrink_to_fit();
}

// It returns less than is wanted only when the kernel has no more, so it is then safe to sleep.
size_t ResumableStream::receive(std::span<iovec> parts) {
  was_read_interrupted_ = needs_connection();
  size_t size = 0;
  while (!parts.empty()) {
    if (!has_read_ahead()) {
      if (state_ != State::open || peer_has_closed_) break;
      size += note_received(carrier_.receive(parts, 0));
      break;
    }
    iovec& part = parts[0];
    const std::string_view bytes = take_read_ahead(part.iov_len);
    char* const end = std::ranges::copy(bytes, static_cast<char*>(part.iov_base)).out;
    part = {end, part.iov_len - bytes.size()};
    if (part.iov_len == 0) parts = parts.subspan(1);
    size += bytes.size();
  }
  if (ahead_taken_ > 0 && !has_read_ahead()) {
    std::string().swap(ahead_);
    ahead_taken_ = 0;
  }
  return size;
}

size_t ResumableStream::discard(size_t most) {
  was_read_interrupted_ = needs_connection();
  const size_t size = take_read_ahead(most).size();
  if (size == most || state_ != State::open || peer_has_closed_) return size;
  iovec nowhere = {nullptr, most - size};
  return size + note_received(carrier_.receive({&nowhere, 1}, MSG_TRUNC));
}

std::string_view ResumableStream::take_read_ahead(size_t most) {
  const std::string_view bytes = std::string_view(ahead_).substr(ahead_taken_, most);
  ahead_taken_ += bytes.size();
  return bytes;
}

size_t ResumableStream::note_received(ssize_t result) {
  if (result < 0 && !would_block()) on_error(errno);
  peer_has_closed_ |= result == 0;
  if (result <= 0) return 0;
  received_ += result;
  return result;
}

size_t ResumableStream::read_ahead() { return state_ == State::open ? take_from_carrier() : 0; }

// It reads only the bytes that are queued. Reading further would consume a FIN or an error, which a
// later call must see.
size_t ResumableStream::take_from_carrier() {
  const size_t before = ahead_.size();
  for (size_t unread = 0; (unread = carrier_.unread()) > 0;) {
    const size_t size = ahead_.size();
    ahead_.resize(size + unread);
    iovec room = {ahead_.data() + size, unread};
    const ssize_t result = carrier_.receive({&room, 1}, 0);
    ahead_.resize(size + std::max<ssize_t>(result, 0));
    if (result <= 0) break;
  }
  received_ += ahead_.size() - before;
  return ahead_.size() - before;
}

os::TcpFlow ResumableStream::status() {
  if (state_ == State::open) {
    read_status();
    if (status_.is_over) {
      note_sent(carrier_.send({}, 0));  // only to learn the error
    } else if (status_.peer_has_closed) {
      on_peer_closed();
    }
  }
  os::TcpFlow flow = status_;
  flow.delivered = acknowledged_;
  flow.backlog = undelivered();
  flow.unsent = std::min(flow.backlog, status_.unsent + (sent_ - transmitted_));
  flow.is_responsive &= state_ == State::open && !is_detour_;
  flow.is_detoured = is_detour_;
  flow.peer_has_closed = has_hung_up();
  flow.is_over = state_ == State::over;
  return flow;
}

// The kernel's backlog counts a FIN as a byte, and at first may hold some of the handshake.
void ResumableStream::read_status() {
  status_ = carrier_.status();
  const uint64_t backlog = status_.backlog - (has_sent_fin_ && status_.backlog > 0 ? 1 : 0);
  acknowledged_ = std::max(acknowledged_, transmitted_ - std::min(transmitted_, backlog));
}

void ResumableStream::on_peer_closed() {
  if (!std::exchange(peer_has_closed_, true)) take_from_carrier();
}

// Linux gives EPIPE, and not the reset's own error, if a FIN came first.
void ResumableStream::on_error(int code) {
  read_status();
  peer_has_closed_ |= code == EPIPE;
  detach();
  if (!may_resume_ || (peer_has_closed_ && undelivered() == 0)) state_ = State::over;
}

void ResumableStream::suspend() {
  if (state_ == State::open) state_ = State::suspended;
}

uint64_t ResumableStream::detach() {
  if (state_ == State::open || state_ == State::suspended) {
    take_from_carrier();
    state_ = State::detached;
  }
  return received_;
}

void ResumableStream::resume(uint64_t peer_has_received, bool is_detour) {
  state_ = State::open;
  is_detour_ = is_detour;
  acknowledged_ = transmitted_ = peer_has_received;
  has_sent_fin_ = false;
  flush();
}

void ResumableStream::end() {
  detach();
  state_ = State::over;
}

}  // namespace convoke::network
