#include "network/frames.hpp"

#include "base/wire.hpp"
#include "membership/membership.hpp"

namespace convoke::network {
namespace {

void check_size(size_t size) {
  if (size > kLargestControlFrame) {
    fail(CONVOKE_ERROR_SYSTEM, "a control frame of {} bytes is over the limit of {}", size,
         kLargestControlFrame);
  }
}

}  // namespace

void append_frame(std::string& stream, std::string_view frame) {
  check_size(frame.size());
  stream += WireWriter().put_string(frame).bytes();
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<std::string_view> FrameReader::next() {
  WireReader reader(std::string_view(buffer_).substr(consumed_));
  if (reader.remaining() < sizeof(uint32_t)) return std::nullopt;
  const size_t size = reader.get<uint32_t>();
  check_size(size);
  if (reader.remaining() < size) return std::nullopt;
  consumed_ += sizeof(uint32_t) + size;
  return reader.take(size);
}

}  // namespace convoke::network
