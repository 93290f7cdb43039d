#include "transports/tcp/inbox.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace convoke::tcp {

void Inbox::check(const Frame& chunk) const {
  const uint64_t size = chunk.header.size;
  if (size > largest_message_) {
    fail(CONVOKE_ERROR_SYSTEM, "a peer sent a message of {} bytes, but the limit is {}", size,
         largest_message_);
  }
  if (chunk.kind != Frame::Kind::chunk || comes_before(chunk.number, next_) ||
      uint64_t{chunk.offset} + chunk.length > size || (chunk.length == 0 && size > 0)) {
    refuse(chunk);
  }
}

const Receive* Inbox::receive_for(const Frame& chunk, std::span<const Receive> queue) {
  const size_t index = chunk.number - next_;
  if (index >= queue.size()) return nullptr;
  check_header(chunk.header, queue[index].header);
  if (index >= begun_.size()) begun_.resize(index + 1);
  if (!begun_[index]) begun_[index] = {chunk.header, std::max<uint64_t>(chunk.header.size, 1)};
  return &queue[index];
}

void Inbox::note_placed(const Frame& chunk) {
  uint64_t& missing = begun_[chunk.number - next_]->missing;
  const uint32_t placed = std::max(chunk.length, 1U);
  if (placed > missing) refuse(chunk);
  missing -= placed;
  while (complete_ < begun_.size() && begun_[complete_] && begun_[complete_]->missing == 0) {
    ++complete_;
  }
}

size_t Inbox::finish() {
  begun_.erase(begun_.begin(), begun_.begin() + static_cast<ptrdiff_t>(complete_));
  next_ += static_cast<uint32_t>(complete_);
  return std::exchange(complete_, 0);
}

const Header* Inbox::next_header() const {
  return !begun_.empty() && begun_[0] ? &begun_[0]->header : nullptr;
}

void Inbox::refuse(const Frame& chunk) const {
  fail(CONVOKE_ERROR_SYSTEM,
       "a frame from rank {} breaks the protocol: kind {}, {} bytes at {} of {}, in message {} "
       "when {} is due",
       peer_, static_cast<uint32_t>(chunk.kind), chunk.length, chunk.offset, chunk.header.size,
       chunk.number, next_);
}

}  // namespace convoke::tcp
