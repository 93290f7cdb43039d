// What `convoke probe` learns of a job.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "convoke.h"

namespace convoke::tool::probe {

struct Interface {
  void fields(auto& io) { io(name, address, subnet, mtu, bits_per_second); }

  std::string name;
  std::string address;
  std::string subnet;  // "10.1.0.0/24"
  uint32_t mtu = 0;
  uint64_t bits_per_second = 0;  // 0: unknown
};

struct Rank {
  int host = 0;
  std::string host_name;
  int numa_node = -1;
  std::string kernel;      // equal in ranks on one machine, even if they are in containers
  std::vector<int> cores;  // that it may use, each as its first CPU; ascending
  bool has_rdma = false;
  uint64_t memlock_bytes = UINT64_MAX;
  std::vector<Interface> interfaces;
  int site = 0;
  double cipher_bits_per_second = 0;  // on one core
};

// Two ranks, the lower first.
struct Pair {
  auto operator<=>(const Pair&) const = default;

  int first = 0;
  int second = 0;
};

inline Pair ordered(int a, int b) { return {std::min(a, b), std::max(a, b)}; }

struct Link {
  double bits_per_second() const { return std::min(bits_per_second_out, bits_per_second_back); }

  Pair ranks;
  convoke_transport transport = CONVOKE_TRANSPORT_NONE;
  double microseconds = 0;         // one way
  double bits_per_second_out = 0;  // from the first rank to the second
  double bits_per_second_back = 0;
  double quickest_round_trip = 0;  // in microseconds; a busy machine seldom adds to it
  bool is_estimate = false;        // the figures are those of other ranks in the same two sites
  bool is_encrypted = false;
};

// The slow links between two hosts, or inside one, that have one cause.
struct SlowLink {
  enum class Cause { bandwidth, latency };

  Cause cause;
  std::vector<Pair> pairs;
  Link worst;
  double typical = 0;  // bits a second or microseconds, as the cause has it
  bool has_slow_host = false;
  bool has_slow_interface = false;
  std::vector<Pair> ways;  // the slow directions, each with its sender first
};

// What one rank has measured of a route out of one of its host's interfaces.
struct Rail {
  int rank = 0;
  int peer = 0;  // any rank of the host that it leads to
  std::string interface;
  std::string peer_address;
  double bits_per_second = 0;  // 0: unknown
};

struct Directions {
  bool sending = false;
  bool receiving = false;
};

// A slow interface of a host that has others which are not.
struct SlowInterface {
  int host = 0;
  std::string name;
  Directions directions;
  double bits_per_second = 0;
  double typical = 0;
};

struct Warning {
  std::string kind;
  std::string message;
  std::vector<int> ranks;
};

struct Survey {
  const std::string& host_name(int host) const {
    return std::ranges::find(ranks, host, &Rank::host)->host_name;
  }
  int host_count() const { return std::ranges::max(ranks, {}, &Rank::host).host + 1; }

  Pair hosts_of(Pair pair) const {
    return ordered(ranks[pair.first].host, ranks[pair.second].host);
  }
  Pair sites_of(Pair pair) const {
    return ordered(ranks[pair.first].site, ranks[pair.second].site);
  }
  bool crosses_sites(Pair pair) const { return ranks[pair.first].site != ranks[pair.second].site; }
  bool is_unreachable(Pair pair) const {
    return std::ranges::binary_search(unreachable, hosts_of(pair));
  }

  std::vector<Rank> ranks;
  std::vector<std::string> site_names;  // empty: there are no sites, and each rank's is 0
  std::vector<Link> links;              // in the order of their pairs
  std::vector<SlowLink> slow_links;
  std::vector<int> slow_hosts;
  std::vector<Warning> warnings;
  std::vector<Pair> unreachable;  // hosts that cannot reach each other, ascending
  std::vector<Rail> rails;
  std::vector<SlowInterface> slow_interfaces;
};

}  // namespace convoke::tool::probe
