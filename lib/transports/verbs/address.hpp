// What the two ends of a pair tell each other, and how they match their ports. No I/O.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::verbs {

inline constexpr size_t kMostPorts = 8;  // the most that a rank offers

// A path is one queue pair at each end. A rail, which joins two ports, may carry several.
inline constexpr size_t kMostPaths = 4;  // the most that a pair of ranks uses
inline constexpr size_t kMostPathsOnRail = 2;

using Gid = std::array<uint8_t, 16>;

// Two ports can communicate only if they are on the same kind of network. The best comes first.
enum class Network : uint8_t { infiniband, roce_v2_ipv4, roce_v2_ipv6, roce_v1 };

std::string_view name_of(Network network);

Network roce_network(const Gid& gid, bool version_2);

// False for a link-local RoCE GID, which cannot be relied on to reach a peer.
bool is_routable(const Gid& gid);

struct PortAddress {
  Network network = Network::infiniband;
  Gid gid = {};
  uint8_t subnet_bits = 64;  // the length of the GID's subnet prefix
  uint16_t lid = 0;
  uint8_t mtu = 0;  // an ibv_mtu
  bool needs_global_route = false;
  uint8_t ordinal = 0;     // among the rank's usable ports, in the order of their names
  uint16_t partition = 0;  // within kPartitionBits
  uint32_t megabits = 0;   // per second; 0: unknown
};

bool share_subnet(const PortAddress& a, const PortAddress& b);

// The speed of a rail, in megabits per second.
inline uint32_t speed_between(const PortAddress& a, const PortAddress& b) {
  return std::min(a.megabits, b.megabits);
}

// Every path carries an equal share of a message, so a rail of half the fastest one's speed or less
// would not make the transfer faster.
inline bool is_slow(uint32_t speed, uint32_t fastest) { return speed != 0 && speed <= fastest / 2; }

struct QueuePairId {
  uint32_t number = 0;
  uint32_t first_packet = 0;
};

struct Endpoint {
  PortAddress port;
  std::vector<QueuePairId> queue_pairs = {{}};
};

struct Address {
  static Address decode(std::string_view bytes);
  std::string encode() const;

  uint64_t largest_message = 0;
  std::vector<Endpoint> endpoints;  // nearest first
};

// Indices into each end's endpoints.
struct Match {
  bool operator==(const Match&) const = default;

  size_t leader = 0;
  size_t follower = 0;
  size_t queue_pair = 0;  // an index into the `queue_pairs` of both endpoints
};

// A pair's paths, best first. Ports on one subnet go together, and then any that could talk. Equal
// ordinals are preferred, since hosts are cabled alike and separate planes may look the same.
// Slow rails come last, as spares.
std::vector<Match> match_ports(std::span<const Endpoint> leader,
                               std::span<const Endpoint> follower);

}  // namespace convoke::verbs
