#include "base/parse.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cmath>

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

// Takes the longest prefix that has only these characters, and the spaces after it.
std::string_view take(std::string_view& rest, std::string_view characters) {
  const std::string_view taken = rest.substr(0, rest.find_first_not_of(characters));
  rest = trim(rest.substr(taken.size()));
  return taken;
}

std::optional<double> decimal(std::string_view digits) {
  double value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, std::chars_format::fixed);
  if (error != std::errc() || stop != end || !std::isfinite(value) || value < 0) return {};
  return value;
}

std::optional<double> seconds_in_unit(std::string_view unit) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"ms msec msecs millisecond milliseconds", 1e-3},
      {"s sec secs second seconds", 1},
      {"m min mins minute minutes", 60},
      {"h hr hrs hour hours", 3600},
      {"d day days", 86400}};
  for (const auto& [spellings, length] : kUnits) {
    if (std::ranges::count(items(spellings), unit) > 0) return length;
  }
  return std::nullopt;
}

// "1h 30min". Each unit must be smaller than the one before.
std::optional<double> seconds_with_units(std::string_view rest) {
  double total = 0;
  double last_unit = INFINITY;
  do {
    const auto count = decimal(take(rest, "0123456789."));
    const auto unit = seconds_in_unit(take(rest, "abcdefghijklmnopqrstuvwxyz"));
    if (!count || !unit || *unit >= last_unit) return std::nullopt;
    total += *count * *unit;
    last_unit = *unit;
  } while (!rest.empty());
  return total;
}

// "[days-]hours:minutes:seconds", as batch systems write it.
std::optional<double> seconds_on_clock(std::string_view value) {
  const auto fields = split(value, ':');
  const auto days_and_hours = split(fields.front(), '-');
  if (fields.size() != 3 || days_and_hours.size() > 2) return std::nullopt;
  const auto days = number(days_and_hours.size() == 2 ? days_and_hours.front() : "0", 0, INT32_MAX);
  const auto hours = number(days_and_hours.back(), 0, INT32_MAX);
  const auto minutes = number(fields[1], 0, 59);
  const auto rest = decimal(fields[2]);
  if (!days || !hours || !minutes || !rest || *rest >= 60) return std::nullopt;
  return static_cast<double>(((*days * 24 + *hours) * 60 + *minutes) * 60) + *rest;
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

std::string_view unquote(std::string_view value) {
  value = trim(value);
  const bool quoted = value.size() >= 2 && (value.front() == '"' || value.front() == '\'') &&
                      value.find(value.front(), 1) == value.size() - 1;
  return quoted ? trim(value.substr(1, value.size() - 2)) : value;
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

std::vector<std::string_view> items(std::string_view list) {
  constexpr std::string_view kSeparators = ",; \t\r\n";
  std::vector<std::string_view> found;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] == '[' || list[i] == ']') in_brackets = list[i] == '[';
    if (in_brackets || kSeparators.find(list[i]) == std::string_view::npos) continue;
    if (i > start) found.push_back(list.substr(start, i - start));
    start = i + 1;
  }
  if (start < list.size()) found.push_back(list.substr(start));
  return found;
}

std::optional<uint64_t> number(std::string_view digits, uint64_t least, uint64_t most) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) return std::nullopt;
  return value;
}

std::optional<uint16_t> port(std::string_view digits) { return number(digits, 1, UINT16_MAX); }

std::optional<double> seconds(std::string_view value) {
  if (value.find(':') != std::string_view::npos) return seconds_on_clock(value);
  if (const auto plain = decimal(value)) return plain;
  return seconds_with_units(lower_case(value));
}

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
