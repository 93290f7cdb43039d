// However a stream is cut into reads, it gives the same frames, and they encode back to it.
#include "network/frames.hpp"

#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"

namespace {

struct Reading {
  bool operator==(const Reading&) const = default;

  std::string encoded_again;
  bool refused = false;
};

Reading read_in_pieces(std::string_view stream, size_t piece) {
  Reading reading;
  convoke::network::FrameReader reader;
  try {
    for (size_t at = 0; at < stream.size(); at += piece) {
      reader.feed(stream.substr(at, piece));
      while (const auto frame = reader.next()) {
        convoke::network::append_frame(reading.encoded_again, *frame);
      }
    }
  } catch (const convoke::Error&) {
    reading.refused = true;
  }
  return reading;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view stream(reinterpret_cast<const char*>(data) + 1, size - 1);
  const Reading whole = read_in_pieces(stream, size);
  if (!stream.starts_with(whole.encoded_again)) std::abort();
  if (read_in_pieces(stream, data[0] + 1) != whole) std::abort();
  return 0;
}
