#include "transports/tcp/outbox.hpp"

#include <algorithm>

namespace convoke::tcp {
namespace {

constexpr size_t kMostChunksInBatch = 64;

// So that the cost of a send does not grow with the queue.
constexpr size_t kMostMessagesCounted = 256;

// The parts of one write, less the bytes that earlier writes took.
class Gather {
 public:
  explicit Gather(size_t written) : skip_(written) {}

  void add(const void* data, size_t size) {
    if (skip_ < size) {
      parts_[count_++] = {static_cast<char*>(const_cast<void*>(data)) + skip_, size - skip_};
    }
    skip_ -= std::min(skip_, size);
  }

  void add(const Frame& frame) { add(new (frames_[frame_count_++]) Frame(frame), sizeof frame); }

  std::span<iovec> parts() { return {parts_, count_}; }

 private:
  size_t skip_;
  size_t count_ = 0;
  size_t frame_count_ = 0;
  iovec parts_[1 + 2 * kMostChunksInBatch];
  alignas(Frame) std::byte frames_[1 + kMostChunksInBatch][sizeof(Frame)];  // left uninitialised
};

uint32_t size_of(const Message& message) { return static_cast<uint32_t>(message.header.size); }

}  // namespace

size_t Outbox::waiting_bytes(std::span<const Message> queue) const {
  queue = queue.subspan(next_ - first_);
  size_t bytes = 0;
  for (const Message& message : queue.first(std::min(queue.size(), kMostMessagesCounted))) {
    bytes += sizeof(Frame) + message.header.size;
  }
  return bytes - next_offset_;
}

Batch Outbox::cut(std::span<const Message> queue, size_t most) {
  queue = queue.subspan(next_ - first_);
  const uint32_t rest = size_of(queue[0]) - next_offset_;
  const auto length = static_cast<uint32_t>(std::min<size_t>(rest, most));
  Batch batch = {.message = next_, .offset = next_offset_, .length = length, .chunks = 1};
  size_t payload = length;
  if (length < rest) {
    next_offset_ += length;
  } else {
    const size_t most_chunks = std::min(queue.size(), kMostChunksInBatch);
    while (batch.chunks < most_chunks && payload + size_of(queue[batch.chunks]) <= most) {
      payload += size_of(queue[batch.chunks++]);
    }
    next_ += batch.chunks;
    next_offset_ = 0;
  }
  batch.size = payload + batch.chunks * sizeof(Frame);
  return batch;
}

void Outbox::write(std::span<const Message> queue, Batch& batch, Socket& socket) const {
  queue = queue.subspan(batch.message - first_, batch.chunks);
  Gather gather(batch.written);
  if (batch.request) gather.add(*batch.request);
  for (uint32_t i = 0; i < batch.chunks; ++i) {
    const uint32_t offset = i == 0 ? batch.offset : 0;
    const uint32_t length = i == 0 ? batch.length : size_of(queue[i]);
    gather.add({Frame::Kind::chunk, batch.message + i, offset, length, queue[i].header});
    gather.add(queue[i].data + offset, length);
  }
  batch.written += socket.write(gather.parts());

  if (batch.request) {
    if (batch.written < sizeof(Frame)) return;
    batch.written -= sizeof(Frame);
    batch.request.reset();
  }
  while (batch.written >= sizeof(Frame) + batch.length) {
    batch.written -= sizeof(Frame) + batch.length;
    if (--batch.chunks == 0) return;
    queue = queue.subspan(1);
    ++batch.message;
    batch.offset = 0;
    batch.length = size_of(queue[0]);
  }
}

}  // namespace convoke::tcp
