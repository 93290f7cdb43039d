#pragma once

#include <string>
#include <string_view>

namespace convoke {

// Fit for keys. They come from the kernel, so that libssl need not be started.
std::string random_bytes(size_t count);

// Two lower-case digits for each byte.
std::string to_hex(std::string_view bytes);

// It ends at the first pair that is not two digits.
std::string from_hex(std::string_view digits);

}  // namespace convoke
