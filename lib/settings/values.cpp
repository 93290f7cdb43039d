#include "settings/values.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "algorithms/algorithm.hpp"
#include "base/parse.hpp"

namespace convoke::values {
namespace {

using namespace std::chrono_literals;

template <class T>
std::optional<T> look_up(std::string_view word,
                         std::initializer_list<std::pair<std::string_view, T>> meanings) {
  const std::string lower = parse::lower_case(parse::trim(word));
  for (const auto& [name, meaning] : meanings) {
    if (name == lower) return meaning;
  }
  return std::nullopt;
}

}  // namespace

std::optional<bool> read_switch(std::string_view value) {
  return look_up<bool>(value, {{"1", true},
                               {"true", true},
                               {"on", true},
                               {"yes", true},
                               {"0", false},
                               {"false", false},
                               {"off", false},
                               {"no", false}});
}

std::optional<Duration> read_timeout(std::string_view value) {
  if (parse::lower_case(value) == "none") return kForever;
  double count = 0;
  const char* end = value.data() + value.size();
  const auto [rest, error] = std::from_chars(value.data(), end, count, std::chars_format::fixed);
  const auto unit = look_up<Duration>(
      {rest, end}, {{"", 1s}, {"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"min", 1min}, {"h", 1h}});
  if (error != std::errc() || !unit) return std::nullopt;

  constexpr Duration kLongest = 24h * 365 * 10;
  const std::chrono::duration<double, Duration::period> span = count * *unit;
  if (!(span.count() >= Duration(1ms).count() && span.count() <= kLongest.count())) return {};
  return std::chrono::round<Duration>(span);
}

std::optional<convoke_log_level> read_log_level(std::string_view value) {
  return look_up<convoke_log_level>(value, {{"off", CONVOKE_LOG_OFF},
                                            {"error", CONVOKE_LOG_ERROR},
                                            {"warn", CONVOKE_LOG_WARNING},
                                            {"warning", CONVOKE_LOG_WARNING},
                                            {"info", CONVOKE_LOG_INFO},
                                            {"debug", CONVOKE_LOG_DEBUG}});
}

std::optional<TransportSet> read_transports(std::string_view value) {
  TransportSet transports;
  for (const std::string_view name : parse::split(value, ',')) {
    const auto* found = std::ranges::find(kTransportNames, parse::lower_case(name));
    if (found == kTransportNames.end() || *found == "none") return std::nullopt;
    transports.add(static_cast<convoke_transport>(found - kTransportNames.begin()));
  }
  return transports;
}

std::optional<std::vector<std::string>> read_interfaces(std::string_view value) {
  std::vector<std::string> patterns;
  for (const std::string_view pattern : parse::split(value, ',')) {
    const bool malformed = pattern.empty() || pattern == "^" ||
                           pattern.find_first_of(" /") != std::string_view::npos ||
                           parse::printable(pattern) != pattern;
    if (malformed) return std::nullopt;
    patterns.emplace_back(pattern);
  }
  return patterns;
}

std::optional<std::vector<std::string>> read_devices(std::string_view value) {
  std::vector<std::string> devices;
  for (const std::string_view device : parse::split(value, ',')) {
    const auto parts = parse::split(device, ':');
    const bool malformed = parts.front().empty() || parts.size() > 2 ||
                           (parts.size() == 2 && !parse::number(parts.back(), 1, UINT8_MAX)) ||
                           device.find_first_of(" /") != std::string_view::npos ||
                           parse::printable(device) != device;
    if (malformed) return std::nullopt;
    devices.emplace_back(device);
  }
  return devices;
}

std::optional<PortRange> read_ports(std::string_view value) {
  const auto ends = parse::split(value, '-');
  const auto first = parse::port(ends.front());
  const auto last = parse::port(ends.back());
  if (ends.size() > 2 || !first || !last || *first > *last) return std::nullopt;
  return PortRange{*first, *last};
}

std::optional<std::vector<AdvertisedAddress>> read_addresses(std::string_view value) {
  std::vector<AdvertisedAddress> addresses;
  for (const std::string_view item : parse::split(value, ',')) {
    const auto address = parse::host_and_port(item);
    if (!address) return std::nullopt;
    addresses.push_back({address->host, address->port});
  }
  return addresses;
}

std::optional<std::string> read_algorithm(std::string_view value) {
  std::string name = parse::lower_case(value);
  if (name == "auto") return "";
  if (std::ranges::count(algorithm_names(), name) == 0) return std::nullopt;
  return name;
}

}  // namespace convoke::values
