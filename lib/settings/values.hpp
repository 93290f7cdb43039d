// The types that settings have. Each reader gives nothing for a value that it does not accept.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "network/join_options.hpp"

namespace convoke::values {

struct TransportChoice {
  TransportSet allowed;
  bool named = false;  // each was asked for by name, and not just left over by an exclusion
};

std::optional<bool> read_switch(std::string_view value);
std::optional<Duration> read_timeout(std::string_view value);
std::optional<convoke_log_level> read_log_level(std::string_view value);
std::optional<Encryption> read_encryption(std::string_view value);
std::optional<TransportChoice> read_transports(std::string_view value);
std::optional<std::vector<std::string>> read_interfaces(std::string_view value);
std::optional<std::vector<std::string>> read_devices(std::string_view value);
std::optional<uint16_t> read_partition(std::string_view value);
std::optional<PortRange> read_ports(std::string_view value);
std::optional<std::vector<AdvertisedAddress>> read_addresses(std::string_view value);
std::optional<std::string> read_algorithm(std::string_view value);
std::string read_path(std::string_view value);

}  // namespace convoke::values
