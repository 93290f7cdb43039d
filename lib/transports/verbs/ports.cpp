#include "transports/verbs/ports.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "base/name_filter.hpp"
#include "network/interfaces.hpp"
#include "transports/rdma_hardware.hpp"

namespace convoke::verbs {
namespace {

constexpr size_t kGidTableSize = 1024;

// The codes are those of ibv_query_port. 0 for one that is newer than this table.
uint32_t megabits_of(const ibv_port_attr& facts) {
  constexpr std::array<uint32_t, 8> kLaneMegabits = {2500,  5000,  10000, 10000,
                                                     14000, 25000, 50000, 100000};
  constexpr std::array<uint32_t, 5> kLanes = {1, 4, 8, 12, 2};
  const size_t speed = std::countr_zero(facts.active_speed);
  const size_t width = std::countr_zero(facts.active_width);
  if (speed >= kLaneMegabits.size() || width >= kLanes.size()) return 0;
  return kLaneMegabits[speed] * kLanes[width];
}

// A RoCE GID is one of an interface's addresses, with IPv4 mapped into IPv6.
uint8_t subnet_bits_of(const Gid& gid) {
  constexpr int kBeforeIpv4 = 12;
  ifaddrs* first = nullptr;
  int bits = 64;
  if (::getifaddrs(&first) != 0) return bits;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    const in_addr address = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
    const in_addr mask = reinterpret_cast<const sockaddr_in*>(entry->ifa_netmask)->sin_addr;
    if (std::memcmp(&address, &gid[kBeforeIpv4], sizeof address) == 0) {
      bits = 8 * kBeforeIpv4 + std::popcount(mask.s_addr);
    }
  }
  ::freeifaddrs(first);
  return bits;
}

// The one at `index`, or else the first routable one on the best network. Null if there is none.
const ibv_gid_entry* choose_gid(Port& port, std::span<const ibv_gid_entry> table,
                                std::optional<uint8_t> index) {
  const ibv_gid_entry* best = nullptr;
  for (const ibv_gid_entry& entry : table) {
    if (entry.port_num != port.number || entry.gid_index > UINT8_MAX) continue;
    const auto gid = std::bit_cast<Gid>(entry.gid);
    const Network network = entry.gid_type == IBV_GID_TYPE_IB
                                ? Network::infiniband
                                : roce_network(gid, entry.gid_type == IBV_GID_TYPE_ROCE_V2);
    const bool suits =
        index ? entry.gid_index == *index : network == Network::infiniband || is_routable(gid);
    if (!suits || (best != nullptr && network >= port.address.network)) continue;
    best = &entry;
    port.gid_index = entry.gid_index;
    port.address.network = network;
    port.address.gid = gid;
  }
  return best;
}

// 0 for an empty entry.
uint16_t partition_at(const Port& port, int index) {
  __be16 entry = 0;
  if (ibv().query_pkey(port.device->context(), port.number, index, &entry) != 0) return 0;
  return ntohs(entry);
}

// A table may list a partition twice. Two limited members cannot talk, so the key with full
// membership wins.
void choose_partition(Port& port, int table_size, uint16_t wanted) {
  uint16_t chosen = 0;
  std::string present;
  for (int index = 0; index < table_size; ++index) {
    const uint16_t key = partition_at(port, index);
    if ((key & kPartitionBits) == 0) continue;
    present += text("{}{:#06x}", present.empty() ? "" : ", ", key);
    if (((key ^ wanted) & kPartitionBits) != 0 || key <= chosen) continue;
    chosen = key;
    port.partition_index = index;
  }
  if (chosen != 0) return;
  port.report.problem = text("CONVOKE_RDMA_PARTITION is {:#06x}, but {} belongs only to {}", wanted,
                             port.report.name, present);
}

void report_gid(Port& port, const ibv_gid_entry& entry) {
  char gid[INET6_ADDRSTRLEN] = {};
  char interface[IF_NAMESIZE] = {};
  ::inet_ntop(AF_INET6, &entry.gid, gid, sizeof gid);
  auto& facts = port.report.facts;
  facts.emplace_back("network", name_of(port.address.network));
  facts.emplace_back("gid", gid);
  facts.emplace_back("gid_index", std::to_string(entry.gid_index));
  if (port.address.lid != 0) facts.emplace_back("lid", std::to_string(port.address.lid));
  if (::if_indextoname(entry.ndev_ifindex, interface)) facts.emplace_back("interface", interface);
}

int query(const Port& port, ibv_port_attr& facts) {
  return ibv().query_port(port.device->context(), port.number,
                          reinterpret_cast<_compat_ibv_port_attr*>(&facts));
}

// A device's GIDs, divided by whether they are on a management interface. A port may have both
// kinds, on different VLANs.
struct Gids {
  std::vector<ibv_gid_entry> payload;
  std::vector<ibv_gid_entry> management;
};

Gids list_gids(const Device& device, const RdmaOptions& options) {
  std::vector<ibv_gid_entry> table(kGidTableSize);
  const ssize_t count =
      ibv().query_gid_table(device.context(), table.data(), table.size(), 0, sizeof table[0]);
  if (count < 0) device.fail_to("list its GIDs", static_cast<int>(-count));
  table.resize(count);

  const auto managed = network::management_addresses(options.management_interfaces);
  Gids gids;
  for (const ibv_gid_entry& entry : table) {
    const bool is_managed = managed.contains(std::bit_cast<network::IpAddress>(entry.gid));
    (is_managed ? gids.management : gids.payload).push_back(entry);
  }
  return gids;
}

Port examine_port(const Device& device, uint8_t number, const Gids& gids,
                  const RdmaOptions& options) {
  Port port{.report = {text("{}:{}", device.name(), number)},
            .device = &device,
            .number = number,
            .traffic_class = options.traffic_class,
            .service_level = options.service_level};
  ibv_port_attr facts = {};
  if (const int error = query(port, facts)) device.fail_to("describe its ports", error);
  port.address.lid = facts.lid;
  port.address.mtu = facts.active_mtu;
  port.address.megabits = megabits_of(facts);
  port.address.needs_global_route =
      facts.link_layer == IBV_LINK_LAYER_ETHERNET || (facts.flags & IBV_QPF_GRH_REQUIRED) != 0;
  port.report.facts = {{"state", ibv().port_state_str(facts.state)},
                       {"mtu", std::to_string(128 << facts.active_mtu)}};

  const std::string& name = port.report.name;
  if (facts.state == IBV_PORT_INIT || facts.state == IBV_PORT_ARMED) {
    port.report.problem = text("{} is not active; start a subnet manager, such as opensm", name);
  } else if (facts.state != IBV_PORT_ACTIVE) {
    port.report.problem = text("{} is down; check its cable, and bring its interface up", name);
  } else if (const ibv_gid_entry* entry = choose_gid(port, gids.payload, options.gid_index)) {
    if (entry->gid_type != IBV_GID_TYPE_IB) {
      port.address.subnet_bits = subnet_bits_of(port.address.gid);
    }
    report_gid(port, *entry);
    if (options.partition) choose_partition(port, facts.pkey_tbl_len, *options.partition);
    const uint16_t partition = partition_at(port, port.partition_index);
    port.address.partition = partition & kPartitionBits;
    port.report.facts.emplace_back("partition", text("{:#06x}", partition));
  } else if (std::ranges::count(gids.management, number, &ibv_gid_entry::port_num) > 0) {
    port.report.problem = text(
        "{} is on one of the cluster file's management_interfaces, which carry no payload", name);
  } else if (options.gid_index) {
    port.report.problem = text(
        "CONVOKE_RDMA_GID_INDEX is {}, but {} has no such GID; unset it, or "
        "choose one that `ibv_devinfo -v` lists",
        *options.gid_index, name);
  } else {
    port.report.problem = text(
        "{} has no routable GID; give its interface an IP address in this network namespace", name);
  }
  return port;
}

std::vector<Port> examine_device(const std::string& name, const RdmaOptions& options) try {
  const Device& device = Device::open(name);
  device.events().read();
  const uint32_t changes = device.events().port_changes();
  const Gids gids = list_gids(device, options);
  std::vector<Port> ports;
  for (int number = 1; number <= device.limits().phys_port_cnt; ++number) {
    ports.emplace_back(examine_port(device, number, gids, options)).changes_seen = changes;
  }
  return ports;
} catch (const Error& error) {
  return {Port{.report = {.name = name, .problem = error.message}}};
}

}  // namespace

void Port::refresh(const RdmaOptions& options) try {
  device->events().read();
  const uint32_t changes = device->events().port_changes();
  ibv_port_attr facts = {};
  const bool is_active = query(*this, facts) == 0 && facts.state == IBV_PORT_ACTIVE;
  if (usable() && is_active && changes == changes_seen) return;
  const uint8_t ordinal = address.ordinal;
  *this = examine_port(*device, number, list_gids(*device, options), options);
  address.ordinal = ordinal;
  changes_seen = changes;
} catch (const Error& error) {
  report.problem = error.message;
}

std::vector<Port> find_ports(const RdmaOptions& options) {
  std::vector<Port> ports;
  std::string present;
  uint8_t usable = 0;
  const std::vector<std::string> devices = kernel_rdma_devices();
  for (const std::string& device : devices) {
    std::vector<Port> found = {Port{.report = {device}}};
    if (name_filter::allows_port(options.devices, device, devices)) {
      found = examine_device(device, options);
    }
    for (Port& port : found) {
      present += (present.empty() ? "" : ", ") + port.report.name;
      port.wanted = name_filter::allows_port(options.devices, port.report.name, devices);
      if (!port.wanted) port.report.problem = "CONVOKE_RDMA_DEVICES leaves it out";
      if (port.usable()) port.address.ordinal = usable++;
      ports.push_back(std::move(port));
    }
  }
  for (const std::string& given : options.devices) {
    const auto is_named = [&](const Port& port) {
      return name_filter::matches_port(given, port.report.name, devices);
    };
    if (name_filter::excludes(given) || std::ranges::any_of(ports, is_named)) continue;
    ports.push_back({{.name = given,
                      .problem = text("CONVOKE_RDMA_DEVICES names {}, but this host has {}", given,
                                      present.empty() ? "no RDMA device" : "only " + present)}});
  }
  return ports;
}

std::string list_problems(const std::vector<Port>& ports) {
  if (ports.empty()) return "this host has no RDMA device in /sys/class/infiniband";
  std::string problems;
  for (const Port& port : ports) {
    if (!port.wanted || problems.find(port.report.problem) != std::string::npos) continue;
    problems += (problems.empty() ? "" : "; ") + port.report.problem;
  }
  return problems.empty() && std::ranges::none_of(ports, &Port::wanted)
             ? "CONVOKE_RDMA_DEVICES leaves out every port"
             : problems;
}

}  // namespace convoke::verbs
