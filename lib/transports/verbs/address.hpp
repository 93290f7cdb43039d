// What the two ends of a pair tell each other, and how they match their ports. No I/O.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::verbs {

inline constexpr size_t kMostPorts = 8;  // that a rank offers
inline constexpr size_t kMostRails = 4;  // that a pair uses

using Gid = std::array<uint8_t, 16>;

// Two ports can talk only if this is equal. Best first.
enum class Network : uint8_t { infiniband, roce_v2_ipv4, roce_v2_ipv6, roce_v1 };

std::string_view name_of(Network network);

Network roce_network(const Gid& gid, bool version_2);

// False for a link-local RoCE GID, which cannot be relied on to reach a peer.
bool is_routable(const Gid& gid);

struct PortAddress {
  Network network = Network::infiniband;
  Gid gid = {};
  uint8_t subnet_bits = 64;  // of the GID
  uint16_t lid = 0;
  uint8_t mtu = 0;  // an ibv_mtu
  bool needs_global_route = false;
  uint8_t ordinal = 0;  // among the rank's usable ports, in the order of their names
};

bool share_subnet(const PortAddress& a, const PortAddress& b);

struct Endpoint {
  PortAddress port;
  uint32_t queue_pair = 0;
  uint32_t first_packet = 0;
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
};

// A pair's rails, best first. Ports on one subnet go together, and then any that could talk. Equal
// ordinals are preferred, since hosts are cabled alike and separate planes may look the same.
std::vector<Match> match_ports(std::span<const Endpoint> leader,
                               std::span<const Endpoint> follower);

}  // namespace convoke::verbs
