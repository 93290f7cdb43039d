#include "base/parse.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

namespace convoke::parse {
namespace {

bool is_host_name(std::string_view name) {
  constexpr size_t kLongest = 255;
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
  return !name.empty() && name.size() <= kLongest &&
         lower_case(name).find_first_not_of(kLetters) == std::string::npos;
}

// It may end in a zone, as in "fe80::1%eth0".
bool is_ipv6_address(std::string_view value) {
  const size_t percent = value.find('%');
  if (percent != std::string_view::npos && !is_host_name(value.substr(percent + 1))) return false;
  const std::string address(value.substr(0, percent));
  in6_addr parsed;
  return address.find('\0') == std::string::npos &&
         ::inet_pton(AF_INET6, address.c_str(), &parsed) == 1;
}

}  // namespace

std::string_view trim(std::string_view value) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const size_t first = value.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return "";
  return value.substr(first, value.find_last_not_of(kSpaces) + 1 - first);
}

std::string lower_case(std::string_view value) {
  std::string lower(value);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view value, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const size_t end = value.find(separator);
    pieces.push_back(trim(value.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    value.remove_prefix(end + 1);
  }
}

std::optional<uint64_t> number(std::string_view digits, uint64_t least, uint64_t most) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) return std::nullopt;
  return value;
}

std::optional<uint16_t> port(std::string_view digits) { return number(digits, 1, UINT16_MAX); }

std::optional<HostAndPort> host_and_port(std::string_view value) {
  if (is_ipv6_address(value)) return HostAndPort{std::string(value)};

  HostAndPort result;
  const size_t colon = value.rfind(':');
  if (colon != std::string_view::npos && !value.ends_with(']')) {
    result.port = port(value.substr(colon + 1)).value_or(0);
    if (result.port == 0) return std::nullopt;
    value = value.substr(0, colon);
  }
  const bool bracketed = value.starts_with('[') && value.ends_with(']');
  result.host = bracketed ? value.substr(1, value.size() - 2) : value;
  if (bracketed ? !is_ipv6_address(result.host) : !is_host_name(result.host)) return std::nullopt;
  return result;
}

std::string printable(std::string_view value, size_t most) {
  std::string result(value.substr(0, most));
  std::ranges::replace_if(
      result, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return value.size() > most ? result + "..." : result;
}

}  // namespace convoke::parse
