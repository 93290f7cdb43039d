#include "os/nic_state.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "os/small_file.hpp"

namespace convoke::os {
namespace {

constexpr const char* kRdmaDevices = "/sys/class/infiniband";

// An unknown speed is written -1.
double leading_number(const std::string& path) {
  return std::max(std::strtod(small_file(path).c_str(), nullptr), 0.0);
}

}  // namespace

NicState nic_state(const std::string& device) {
  NicState state;
  for (int number = 1;; ++number) {
    const std::string port = text("{}/{}/ports/{}/", kRdmaDevices, device, number);
    const std::string condition = small_file(port + "state");
    if (condition.empty() && number > 1) return state;
    if (condition.empty()) break;
    const bool is_active = condition.starts_with("4:");
    const uint64_t rate = is_active ? leading_number(port + "rate") * 1e9 : 0;
    state.bits_per_second = std::max(state.bits_per_second, rate);
    state.down = !is_active && (number == 1 || state.down);
  }
  const std::string interface = text("/sys/class/net/{}/", device);
  state.bits_per_second = leading_number(interface + "speed") * 1e6;
  state.mtu = leading_number(interface + "mtu");
  std::error_code absent;
  state.is_virtual = !std::filesystem::exists(interface + "device", absent);
  state.down = small_file(interface + "operstate").ends_with("down");
  return state;
}

uint64_t bytes_sent_through(const std::string& interface) {
  return leading_number(text("/sys/class/net/{}/statistics/tx_bytes", interface));
}

bool has_rdma_device() {
  std::error_code absent;
  return !std::filesystem::is_empty(kRdmaDevices, absent) && !absent;
}

}  // namespace convoke::os
