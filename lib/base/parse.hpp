// Small pieces for reading what people type.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::parse {

std::string_view trim(std::string_view value);
std::string lower_case(std::string_view value);

// The pieces between separators, trimmed. There is always at least one.
std::vector<std::string_view> split(std::string_view value, char separator);

// Decimal digits alone, from `least` to `most`.
std::optional<uint64_t> number(std::string_view digits, uint64_t least, uint64_t most);
std::optional<uint16_t> port(std::string_view digits);

struct HostAndPort {
  std::string host;   // without brackets
  uint16_t port = 0;  // 0: none was given
};

// "name", "name:80", "10.0.0.1:80", "[fd00::1]:80" or "fd00::1".
std::optional<HostAndPort> host_and_port(std::string_view value);

// Fit for a message: without control characters, and cut short after `most` bytes.
std::string printable(std::string_view value, size_t most = 200);

}  // namespace convoke::parse
