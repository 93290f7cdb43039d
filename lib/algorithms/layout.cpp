#include "algorithms/layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace convoke {
namespace {

void slow_down(LinkSpeed& speed, LinkSpeed limit) {
  if (limit.bits_per_second != 0 &&
      (speed.bits_per_second == 0 || limit.bits_per_second < speed.bits_per_second)) {
    speed.bits_per_second = limit.bits_per_second;
  }
  speed.latency_nanoseconds = std::max(speed.latency_nanoseconds, limit.latency_nanoseconds);
}

struct ListedHost {
  int rack = 0;
  int site = 0;
  int torus_place = 0;
  bool has_ranks = false;
};

}  // namespace

void Layout::place_in(const ClusterFile& cluster, std::span<const int> listed_hosts) {
  torus_shape = cluster.torus.shape;
  between_hosts = cluster.default_link;
  between_racks = cluster.between_racks;
  between_sites = cluster.between_sites;
  rack_of_rank.assign(size(), 0);
  site_of_rank.assign(size(), 0);
  if (cluster.hosts.empty()) return;

  std::vector<ListedHost> hosts(cluster.hosts.size());
  for (int rack = 0; rack < std::ssize(cluster.racks); ++rack) {
    for (const int host : cluster.racks[rack].hosts) hosts[host].rack = rack;
  }
  for (int site = 0; site < std::ssize(cluster.sites); ++site) {
    for (const int host : cluster.sites[site].hosts) hosts[host].site = site;
  }
  for (int place = 0; place < std::ssize(cluster.torus.hosts); ++place) {
    hosts[cluster.torus.hosts[place]].torus_place = place;
  }

  std::map<int, int> rack_numbers;
  std::map<int, int> site_numbers;
  torus_place_of_rank.clear();
  for (int rank = 0; rank < size(); ++rank) {
    ListedHost& host = hosts[listed_hosts[rank]];
    host.has_ranks = true;
    rack_of_rank[rank] = rack_numbers.try_emplace(host.rack, rack_numbers.size()).first->second;
    site_of_rank[rank] = site_numbers.try_emplace(host.site, site_numbers.size()).first->second;
    if (!torus_shape.empty()) torus_place_of_rank.push_back(host.torus_place);
  }

  for (const ClusterFile::Pair& pair : cluster.pairs) {
    const ListedHost& first = hosts[pair.first];
    const ListedHost& second = hosts[pair.second];
    if (!first.has_ranks || !second.has_ranks) continue;
    if (first.site != second.site) {
      slow_down(between_sites, pair.speed);
    } else if (torus_shape.empty()) {
      slow_down(first.rack == second.rack ? between_hosts : between_racks, pair.speed);
    } else if (are_neighbours(first.torus_place, second.torus_place)) {
      slow_down(between_hosts, pair.speed);
    }
  }
}

bool Layout::are_neighbours(int place, int other) const {
  int hops = 0;
  for (size_t k = torus_shape.size(); k-- > 0;) {
    const int length = torus_shape[k];
    const int gap = std::abs(place % length - other % length);
    hops += std::min(gap, length - gap);
    place /= length;
    other /= length;
  }
  return hops == 1;
}

}  // namespace convoke
