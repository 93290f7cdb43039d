#include "executor/receiver.hpp"

#include <bit>

namespace convoke {
namespace {

// Under a low memlock limit, since they stay pinned between calls.
constexpr size_t kMostBytesRegistered = size_t{2} << 20;

}  // namespace

std::unique_ptr<ReceiveBuffers::Buffer> ReceiveBuffers::take(size_t bytes) {
  if (unused_.empty()) unused_.push_back(std::make_unique<Buffer>());
  std::unique_ptr<Buffer> buffer = std::move(unused_.back());
  unused_.pop_back();
  buffer->bytes_in_use = bytes;
  bytes_in_use_ += bytes;
  if (buffer->data != nullptr && bytes <= buffer->capacity) return buffer;

  if (buffer->registration) bytes_registered_ -= buffer->capacity;
  buffer->registration.reset();
  buffer->capacity = std::bit_ceil(bytes);
  buffer->data = buffer->memory.reserve(buffer->capacity);
  if (for_nics_ && buffer->capacity >= kSmallestDirectMessage &&
      (bytes_registered_ + buffer->capacity <= kMostBytesRegistered || may_pin_freely())) {
    bytes_registered_ += buffer->capacity;
    buffer->registration.emplace(
        std::make_shared<Region>(std::span(buffer->data, buffer->capacity)));
  }
  return buffer;
}

void ReceiveBuffers::give_back(std::unique_ptr<Buffer> buffer) {
  bytes_in_use_ -= buffer->bytes_in_use;
  unused_.push_back(std::move(buffer));
}

void Receiver::attach(Channel* channel, ReceiveBuffers& buffers) {
  channel_ = channel;
  zero_copy_reader_ = dynamic_cast<ZeroCopyReader*>(channel);
  buffers_ = &buffers;
}

void Receiver::post(Header header, std::byte* destination) {
  Posted posted{destination};
  if (destination == nullptr) {
    posted.buffer = buffers_->take(header.size);
    posted.data = posted.buffer->data;
  }
  incomplete_.push({header, posted.data});
  posted_.push(std::move(posted));
}

bool Receiver::poll() {
  const size_t complete = incomplete_.empty() ? 0 : channel_->receive(incomplete_.items());
  incomplete_.pop(complete);
  return complete > 0;
}

const std::byte* Receiver::take_posted(const Header& header, std::byte* destination) {
  if (channel_ == nullptr) return nullptr;
  if (posted_.empty()) post(header, destination);
  const bool has_come = posted_.size() > incomplete_.size() || poll();
  return has_come ? posted_.front().data : nullptr;
}

void Receiver::release_posted() {
  if (posted_.front().buffer) buffers_->give_back(std::move(posted_.front().buffer));
  posted_.pop(1);
}

void Receiver::clear() {
  posted_.clear();
  incomplete_.clear();
}

}  // namespace convoke
