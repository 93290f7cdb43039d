#pragma once

#include <string>

#include "base/random.hpp"

namespace convoke::tool {

// 128 unguessable bits, in hexadecimal.
inline std::string random_token() { return to_hex(random_bytes(16)); }

}  // namespace convoke::tool
