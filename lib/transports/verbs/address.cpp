#include "transports/verbs/address.hpp"

#include <algorithm>

#include "base/wire.hpp"

namespace convoke::verbs {
namespace {

constexpr auto kNetworkNames = std::to_array<std::string_view>(
    {"InfiniBand", "RoCE v2 over IPv4", "RoCE v2 over IPv6", "RoCE v1"});

constexpr Gid kIpv6LinkLocal = {0xfe, 0x80};
constexpr Gid kIpv4LinkLocal = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 169, 254};
constexpr uint8_t kGidBits = 128;
constexpr uint8_t kLargestMtu = 5;

bool share_prefix(const Gid& a, const Gid& b, int bits) {
  for (int bit = 0; bit < bits; ++bit) {
    if (((a[bit / 8] ^ b[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
  }
  return true;
}

constexpr int kFarthest = 3;

// The smaller the distance, the likelier it is that a cable joins the two ports. Empty if they
// cannot communicate.
std::optional<int> distance_between(const PortAddress& a, const PortAddress& b) {
  if (a.network != b.network || a.partition != b.partition) return std::nullopt;
  return (share_subnet(a, b) ? 0 : 2) + (a.ordinal == b.ordinal ? 0 : 1);
}

std::vector<Match> match_rails(std::span<const Endpoint> leader,
                               std::span<const Endpoint> follower) {
  std::vector<Match> matches;
  const auto is_free = [&](size_t i, size_t j) {
    return std::ranges::none_of(matches, [&](Match m) { return m.leader == i || m.follower == j; });
  };
  for (int distance = 0; distance <= kFarthest; ++distance) {
    for (size_t i = 0; i < leader.size(); ++i) {
      for (size_t j = 0; j < follower.size(); ++j) {
        if (distance_between(leader[i].port, follower[j].port) == distance && is_free(i, j)) {
          matches.push_back({i, j});
        }
      }
    }
  }
  return matches;
}

Endpoint read_endpoint(WireReader& reader) {
  Endpoint endpoint;
  PortAddress& port = endpoint.port;
  port.network = reader.get<Network>();
  for (uint8_t& byte : port.gid) byte = reader.get<uint8_t>();
  port.subnet_bits = reader.get<uint8_t>();
  port.lid = reader.get<uint16_t>();
  port.mtu = reader.get<uint8_t>();
  port.needs_global_route = reader.get<uint8_t>() != 0;
  port.ordinal = reader.get<uint8_t>();
  port.partition = reader.get<uint16_t>();
  port.megabits = reader.get<uint32_t>();
  endpoint.queue_pairs.resize(reader.get<uint8_t>());
  for (QueuePairId& id : endpoint.queue_pairs)
    id = {reader.get<uint32_t>(), reader.get<uint32_t>()};
  if (port.network > Network::roce_v1 || port.subnet_bits > kGidBits || port.mtu == 0 ||
      port.mtu > kLargestMtu || endpoint.queue_pairs.empty() ||
      endpoint.queue_pairs.size() > kMostPathsOnRail) {
    fail(CONVOKE_ERROR_SYSTEM, "the peer offered a malformed port");
  }
  return endpoint;
}

}  // namespace

std::string_view name_of(Network network) { return kNetworkNames[static_cast<size_t>(network)]; }

Network roce_network(const Gid& gid, bool version_2) {
  if (!version_2) return Network::roce_v1;
  return share_prefix(gid, kIpv4LinkLocal, 96) ? Network::roce_v2_ipv4 : Network::roce_v2_ipv6;
}

bool is_routable(const Gid& gid) {
  return gid != Gid{} && !share_prefix(gid, kIpv6LinkLocal, 10) &&
         !share_prefix(gid, kIpv4LinkLocal, 112);
}

bool share_subnet(const PortAddress& a, const PortAddress& b) {
  return share_prefix(a.gid, b.gid, std::max(a.subnet_bits, b.subnet_bits));
}

Address Address::decode(std::string_view bytes) {
  WireReader reader(bytes);
  Address address{reader.get<uint64_t>()};
  const size_t count = reader.get<uint8_t>();
  if (count == 0 || count > kMostPorts) {
    fail(CONVOKE_ERROR_SYSTEM, "the peer offered {} ports", count);
  }
  while (address.endpoints.size() < count) address.endpoints.push_back(read_endpoint(reader));
  return address;
}

std::string Address::encode() const {
  WireWriter writer;
  writer.put(largest_message).put(static_cast<uint8_t>(endpoints.size()));
  for (const auto& [port, queue_pairs] : endpoints) {
    writer.put(port.network);
    for (const uint8_t byte : port.gid) writer.put(byte);
    writer.put(port.subnet_bits).put(port.lid).put(port.mtu);
    writer.put(uint8_t{port.needs_global_route}).put(port.ordinal);
    writer.put(port.partition).put(port.megabits).put(static_cast<uint8_t>(queue_pairs.size()));
    for (const QueuePairId& id : queue_pairs) writer.put(id.number).put(id.first_packet);
  }
  return writer.bytes();
}

std::vector<Match> match_ports(std::span<const Endpoint> leader,
                               std::span<const Endpoint> follower) {
  const std::vector<Match> rails = match_rails(leader, follower);
  const auto speed_of = [&](Match rail) {
    return speed_between(leader[rail.leader].port, follower[rail.follower].port);
  };
  uint32_t fastest = 0;
  for (const Match rail : rails) fastest = std::max(fastest, speed_of(rail));
  std::vector<Match> fast;
  std::vector<Match> slow;
  for (const Match rail : rails) (is_slow(speed_of(rail), fastest) ? slow : fast).push_back(rail);

  // Every fast rail gets as many paths as the others, so that they carry equal shares.
  size_t paths_each = std::max<size_t>(kMostPaths / std::max<size_t>(fast.size(), 1), 1);
  for (const Match rail : fast) {
    paths_each = std::min({paths_each, leader[rail.leader].queue_pairs.size(),
                           follower[rail.follower].queue_pairs.size()});
  }
  std::vector<Match> paths;
  for (size_t nth = 0; nth < paths_each; ++nth) {
    for (const Match rail : fast) paths.push_back({rail.leader, rail.follower, nth});
  }
  paths.insert(paths.end(), slow.begin(), slow.end());
  paths.resize(std::min(paths.size(), kMostPaths));
  return paths;
}

}  // namespace convoke::verbs
