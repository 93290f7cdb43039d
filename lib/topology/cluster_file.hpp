// What no host can see for itself: racks, sites, a torus and the speeds of links. docs/clusters.md
// has the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convoke {

// In each direction. Zero: not stated.
struct LinkSpeed {
  static constexpr double kBitsPerGigabit = 1e9;
  static constexpr double kNanosecondsPerMicrosecond = 1e3;

  bool operator==(const LinkSpeed&) const = default;

  uint64_t bits_per_second = 0;
  uint64_t latency_nanoseconds = 0;  // of a small message, one way
};

// Hosts are given by their indices in `hosts`.
struct ClusterFile {
  static constexpr int kVersion = 1;
  static constexpr size_t kMostAxes = 3;
  static constexpr size_t kMostHosts = 1 << 20;

  // A rack or a site.
  struct HostGroup {
    bool operator==(const HostGroup&) const = default;

    std::string name;
    std::vector<int> hosts;
  };

  struct Torus {
    bool operator==(const Torus&) const = default;

    std::vector<int> shape;  // empty: there is no torus
    std::vector<int> hosts;  // the last axis varies fastest
  };

  struct Pair {
    bool operator==(const Pair&) const = default;

    int first = 0;
    int second = 0;
    LinkSpeed speed;
  };

  bool operator==(const ClusterFile&) const = default;

  // Ignores case, and a domain that only one of the two names has.
  std::optional<int> find_host(std::string_view name) const;

  // Indices in `sites`. All are 0 if there are none.
  std::vector<int> site_of_host() const;

  std::vector<std::string> hosts;  // in lower case; empty: the file serves any hosts
  std::vector<HostGroup> racks;    // none, or each host is in one
  std::vector<HostGroup> sites;    // likewise. No rack spans two, and a torus has no sites
  Torus torus;
  LinkSpeed default_link;
  LinkSpeed between_racks;  // a rack's uplink, which its hosts share
  LinkSpeed between_sites;  // likewise a site's
  std::vector<Pair> pairs;
  std::vector<std::string> management_interfaces;  // a name_filter's entries
};

// These throw an Error that names the file, the place in it and the cause.
ClusterFile read_cluster_file(const std::string& path);
ClusterFile parse_cluster_file(std::string_view json, std::string_view path);

// The same text for files that differ only in layout, comments or the spelling of their hosts.
std::string to_json(const ClusterFile& cluster);

}  // namespace convoke
