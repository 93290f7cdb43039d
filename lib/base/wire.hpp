// Fixed-width little-endian encoding, for what ranks tell each other outside the data path.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.hpp"

namespace convoke {

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8);

// Ranks work together only if this is equal. Raise it with any change to what they exchange,
// schedules and tile sizes included.
inline constexpr uint32_t kWireVersion = 10;

template <class T>
concept WireScalar = (std::is_integral_v<T> || std::is_enum_v<T>)&&!std::is_same_v<T, bool>;

class WireWriter {
 public:
  template <WireScalar T>
  WireWriter& put(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  // A 32-bit length, then the bytes.
  WireWriter& put_string(std::string_view value) {
    put(static_cast<uint32_t>(value.size()));
    bytes_.append(value);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Throws rather than read past the end, so a peer's lengths need no other check.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <WireScalar T>
  T get() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view get_string() { return take(get<uint32_t>()); }

  std::string_view take(size_t size) {
    if (size > rest_.size()) fail(CONVOKE_ERROR_SYSTEM, "a peer's message is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  size_t remaining() const { return rest_.size(); }

 private:
  std::string_view rest_;
};

}  // namespace convoke
