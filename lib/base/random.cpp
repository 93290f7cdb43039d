#include "base/random.hpp"

#include <sys/random.h>

#include <cerrno>
#include <charconv>

#include "base/error.hpp"

namespace convoke {

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = ::getrandom(bytes.data() + filled, count - filled, 0);
    if (got < 0 && errno != EINTR) fail_with_errno("get random bytes");
    if (got > 0) filled += got;
  }
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) {
    hex += kDigits[byte >> 4];
    hex += kDigits[byte & 15];
  }
  return hex;
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (unsigned char byte = 0; digits.size() >= 2; digits.remove_prefix(2)) {
    const char* end = digits.data() + 2;
    if (std::from_chars(digits.data(), end, byte, 16).ptr != end) break;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace convoke
