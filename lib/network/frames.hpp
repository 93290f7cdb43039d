// On a control link each frame is a 32-bit length, then that many bytes. Nothing here does I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace convoke::network {

// Throws if the frame is larger than kLargestControlFrame.
void append_frame(std::string& stream, std::string_view frame);

// Holds only the bytes that have arrived, whatever length they announce.
class FrameReader {
 public:
  void feed(std::string_view bytes);

  // The next whole frame, valid until the next feed. Throws on a length over the limit.
  std::optional<std::string_view> next();

 private:
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace convoke::network
