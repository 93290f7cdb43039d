#include "settings/values.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "algorithms/algorithm.hpp"
#include "base/name_filter.hpp"
#include "base/parse.hpp"
#include "network/rdma_options.hpp"

namespace convoke::values {
namespace {

using namespace std::chrono_literals;

bool is_one_of(std::string_view word, std::string_view spellings) {
  return std::ranges::count(parse::items(spellings), parse::lower_case(word)) > 0;
}

template <class T>
std::optional<T> look_up(std::string_view word,
                         std::initializer_list<std::pair<std::string_view, T>> meanings) {
  for (const auto& [spellings, meaning] : meanings) {
    if (is_one_of(word, spellings)) return meaning;
  }
  return std::nullopt;
}

}  // namespace

std::optional<bool> read_switch(std::string_view value) {
  return look_up<bool>(value, {{"1 true t on yes y enable enabled", true},
                               {"0 false f off no n disable disabled", false}});
}

std::optional<Duration> read_timeout(std::string_view value) {
  constexpr Duration kLongest = 24h * 365 * 10;
  if (is_one_of(value, "none never forever infinite unlimited")) return kForever;
  const std::chrono::duration<double> span(parse::seconds(value).value_or(0));
  if (span < 1ms || span > kLongest) return std::nullopt;
  return std::chrono::round<Duration>(span);
}

std::optional<convoke_log_level> read_log_level(std::string_view value) {
  return look_up<convoke_log_level>(value, {{"off none", CONVOKE_LOG_OFF},
                                            {"error", CONVOKE_LOG_ERROR},
                                            {"warning warn", CONVOKE_LOG_WARNING},
                                            {"info", CONVOKE_LOG_INFO},
                                            {"debug trace", CONVOKE_LOG_DEBUG}});
}

// "on" is refused, since it could mean either "auto" or "always".
std::optional<Encryption> read_encryption(std::string_view value) {
  if (read_switch(value) == false) return Encryption::off;
  return look_up<Encryption>(value, {{"auto automatic", Encryption::automatic},
                                     {"always", Encryption::always},
                                     {"none never", Encryption::off}});
}

std::optional<TransportChoice> read_transports(std::string_view value) {
  if (is_one_of(value, "all")) return TransportChoice{TransportSet::all(), false};
  const auto entries = name_filter::parse(parse::lower_case(value));
  if (!entries) return std::nullopt;
  const bool named = !name_filter::excludes(entries->front());
  TransportSet transports = named ? TransportSet() : TransportSet::all();
  for (const std::string_view entry : *entries) {
    const auto* found =
        std::ranges::find(kTransportNames, entry.substr(entry.find_first_not_of("^=")));
    if (found == kTransportNames.end() || *found == "none") return std::nullopt;
    const auto transport = static_cast<convoke_transport>(found - kTransportNames.begin());
    name_filter::excludes(entry) ? transports.remove(transport) : transports.add(transport);
  }
  if (transports.bits == 0) return std::nullopt;
  return TransportChoice{transports, named};
}

std::optional<std::vector<std::string>> read_interfaces(std::string_view value) {
  if (is_one_of(value, "all")) return std::vector<std::string>();
  return name_filter::parse(value);
}

std::optional<std::vector<std::string>> read_devices(std::string_view value) {
  const auto has_bad_port = [](std::string_view entry) {
    const auto parts = parse::split(entry, ':');
    return parts.size() > 1 && (parts.size() > 2 || !parse::number(parts.back(), 1, UINT8_MAX) ||
                                parts.front().find_first_not_of("^=") == std::string_view::npos);
  };
  auto devices = read_interfaces(value);
  if (devices && std::ranges::any_of(*devices, has_bad_port)) return std::nullopt;
  return devices;
}

// The "0x" is required, since a bare number could be decimal, or a place in the port's table.
std::optional<uint16_t> read_partition(std::string_view value) {
  if (!parse::lower_case(value).starts_with("0x")) return std::nullopt;
  uint16_t key = 0;
  const char* end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data() + 2, end, key, 16);
  if (error != std::errc() || stop != end || (key & kPartitionBits) == 0) return std::nullopt;
  return key;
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
  for (const std::string_view item : parse::items(value)) {
    const auto address = parse::host_and_port(item);
    if (!address) return std::nullopt;
    addresses.push_back({address->host, address->port});
  }
  if (addresses.empty()) return std::nullopt;
  return addresses;
}

std::optional<std::string> read_algorithm(std::string_view value) {
  std::string name = parse::lower_case(value);
  std::ranges::replace(name, '-', '_');
  if (name == "auto") return "";
  if (std::ranges::count(algorithm_names(), name) == 0) return std::nullopt;
  return name;
}

std::string read_path(std::string_view value) {
  return std::string(is_one_of(value, "none") ? "" : value);
}

}  // namespace convoke::values
