#pragma once

#include <sys/random.h>

#include <array>
#include <cstdint>
#include <string>

#include "base/error.hpp"

namespace convoke::tool {

// 128 unguessable bits, in hexadecimal.
inline std::string random_token() {
  std::array<uint64_t, 2> bits{};
  if (::getentropy(bits.data(), sizeof bits) != 0) fail_with_errno("get random bytes");
  return text("{:016x}{:016x}", bits[0], bits[1]);
}

}  // namespace convoke::tool
