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

// Trims, and removes a pair of quotes around the whole value, such as an environment file leaves.
std::string_view unquote(std::string_view value);

// The pieces between separators, trimmed. There is always at least one.
std::vector<std::string_view> split(std::string_view value, char separator);

// A list as people type it: commas, semicolons or spaces separate its items, except inside
// brackets. No item is empty.
std::vector<std::string_view> items(std::string_view list);

// Decimal digits alone, from `least` to `most`.
std::optional<uint64_t> number(std::string_view digits, uint64_t least, uint64_t most);
std::optional<uint16_t> port(std::string_view digits);

// A length of time in seconds, from "30", "1.5 s", "5 minutes", "1h30m", "00:30:00" or
// "1-12:00:00". "1h30" and "30:00" give nothing, since they could mean two things.
std::optional<double> seconds(std::string_view value);

struct HostAndPort {
  std::string host;   // without brackets
  uint16_t port = 0;  // 0: none was given
};

// "name", "name:80", "10.0.0.1:80", "[fd00::1]:80" or "fd00::1".
std::optional<HostAndPort> host_and_port(std::string_view value);

// Fit for a message: without control characters, and cut short after `most` bytes.
std::string printable(std::string_view value, size_t most = 200);

}  // namespace convoke::parse
