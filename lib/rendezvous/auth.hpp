// What a challenge needs: random bytes, a keyed digest, and a comparison that reveals nothing.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/random.hpp"

namespace convoke {

inline constexpr size_t kNonceBytes = 16;
inline constexpr size_t kHmacBytes = 32;

// From the kernel's generator, so it is cheap and does not start OpenSSL.
std::string random_bytes(size_t count);

// A process's first call costs milliseconds, while OpenSSL starts: make none without a secret.
std::string hmac_sha256(std::string_view secret, std::string_view message);

// Takes a time that depends only on the sizes.
bool equal_in_constant_time(std::string_view a, std::string_view b);

// Two lower-case digits for each byte.
std::string to_hex(std::string_view bytes);

}  // namespace convoke
