#include "probe/cluster_update.hpp"

#include <map>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "probe/sites.hpp"
#include "probe/verdict.hpp"

namespace convoke::tool::probe {
namespace {

// Within the range that a cluster file allows.
LinkSpeed speed(double bits_per_second, double microseconds) {
  return {static_cast<uint64_t>(std::clamp(bits_per_second, 1e6, 1e14)),
          static_cast<uint64_t>(std::clamp(microseconds * 1000, 1.0, 1e9))};
}

// A new host cannot be placed unless the job has a host in every site to measure it against.
void require_every_site(const ClusterFile& cluster, const std::vector<int>& places,
                        const std::string& new_host) {
  const std::set<int> in_job(places.begin(), places.end());
  for (const ClusterFile::HostGroup& site : cluster.sites) {
    if (std::ranges::any_of(site.hosts, [&](int host) { return in_job.contains(host); })) continue;
    refuse(
        "the job runs on '{}', which is not in the file's sites; add it there, or run on a host of "
        "'{}' too",
        parse::printable(new_host), site.name);
  }
}

// Adds the job's new hosts, and returns each rank's index among the file's hosts. Containers that
// share a name count as one host, since the file has only names.
std::vector<int> add_hosts(ClusterFile& cluster, const std::vector<Rank>& ranks) {
  std::map<std::string, int> places;
  std::vector<std::string> new_hosts;
  std::vector<int> place_of_rank;
  for (const Rank& rank : ranks) {
    const std::string name = parse::lower_case(rank.host_name);
    if (!places.contains(name)) {
      const std::optional<int> listed = cluster.find_host(name);
      places[name] = listed.value_or(cluster.hosts.size() + new_hosts.size());
      if (!listed) new_hosts.push_back(name);
    }
    place_of_rank.push_back(places[name]);
  }
  if (!new_hosts.empty() && !(cluster.racks.empty() && cluster.torus.hosts.empty())) {
    refuse("the job runs on '{}', which is not in the file's {}; add it there, or name a new file",
           parse::printable(new_hosts.front()), cluster.racks.empty() ? "torus" : "racks");
  }
  if (!new_hosts.empty()) require_every_site(cluster, place_of_rank, new_hosts.front());
  cluster.hosts.insert(cluster.hosts.end(), new_hosts.begin(), new_hosts.end());
  return place_of_rank;
}

// Gives a site to each of the file's hosts that has none. If one cannot have any, returns why, and
// changes nothing.
std::optional<std::string> add_sites(ClusterFile& cluster, const Survey& survey,
                                     const std::vector<int>& places) {
  if (survey.site_names.empty()) return std::nullopt;
  if (!cluster.torus.hosts.empty()) return "it has a torus, which cannot be divided into sites";

  std::map<int, int> site_of;  // by place; as the survey numbers them
  for (size_t rank = 0; rank < places.size(); ++rank) {
    site_of.try_emplace(places[rank], survey.ranks[rank].site);
  }
  for (const ClusterFile::HostGroup& rack : cluster.racks) {
    const auto known =
        std::ranges::find_if(rack.hosts, [&](int host) { return site_of.contains(host); });
    if (known == rack.hosts.end()) continue;
    const int site = site_of[*known];
    for (const int host : rack.hosts) {
      if (site_of.try_emplace(host, site).first->second == site) continue;
      return text("its rack '{}' has hosts in more than one site; split that rack", rack.name);
    }
  }

  std::vector<ClusterFile::HostGroup> sites = cluster.sites;
  std::set<int> listed;
  for (const auto& site : sites) listed.insert(site.hosts.begin(), site.hosts.end());
  for (int host = 0; host < std::ssize(cluster.hosts); ++host) {
    if (listed.contains(host)) continue;
    if (!site_of.contains(host)) {
      return text("its host '{}' is not in this job; probe all of its hosts", cluster.hosts[host]);
    }
    const std::string& name = survey.site_names[site_of[host]];
    const auto site = std::ranges::find(sites, name, &ClusterFile::HostGroup::name);
    (site != sites.end() ? *site : sites.emplace_back(ClusterFile::HostGroup{name}))
        .hosts.push_back(host);
  }
  cluster.sites = std::move(sites);
  return std::nullopt;
}

// One figure stands for all the links between sites, so it is the slowest.
void update_between_sites(ClusterFile& cluster, const Survey& survey) {
  if (cluster.sites.size() < 2) return;
  LinkSpeed& slowest = cluster.between_sites;
  // The old figure is dropped only if the job covers every site. Otherwise it may be that of
  // another.
  bool replaces = survey.site_names.size() == cluster.sites.size();
  for (const auto& [sites, link] : links_between_sites(survey)) {
    const LinkSpeed measured = speed(link.bits_per_second, link.microseconds);
    if (std::exchange(replaces, false)) slowest = measured;
    if (slowest.bits_per_second == 0) slowest.bits_per_second = measured.bits_per_second;
    slowest = {std::min(slowest.bits_per_second, measured.bits_per_second),
               std::max(slowest.latency_nanoseconds, measured.latency_nanoseconds)};
  }
}

// A file that gains sites no longer needs the pairs that described the links between them.
void remove_pairs_between_sites(ClusterFile& cluster) {
  const std::vector<int> site_of = cluster.site_of_host();
  std::erase_if(cluster.pairs, [&](const ClusterFile::Pair& pair) {
    return site_of[pair.first] != site_of[pair.second];
  });
}

void update_links_within_sites(ClusterFile& cluster, const Survey& survey,
                               const std::vector<int>& places) {
  using Speeds = std::map<Pair, LinkSpeed>;  // by the places of two hosts
  const auto note = [&](Speeds& speeds, const Link& link) {
    const auto [a, b] = survey.hosts_of(link.ranks);
    if (a == b || survey.crosses_sites(link.ranks)) return;
    speeds.try_emplace(ordered(places[link.ranks.first], places[link.ranks.second]),
                       speed(link.bits_per_second(), link.microseconds));
  };
  Speeds measured;
  Speeds slow;
  for (const Link& link : survey.links) note(measured, link);
  for (const SlowLink& link : survey.slow_links) note(slow, link.worst);

  const auto is_measured = [&](const ClusterFile::Pair& pair) {
    return measured.contains(ordered(pair.first, pair.second));
  };
  // If the job measured only pairs that the file lists as slow, it says nothing of the typical
  // link.
  if (std::ranges::count_if(cluster.pairs, is_measured) == std::ssize(measured)) {
    slow = measured;
  } else if (const std::optional<Typical> usual = typical_between_hosts(survey)) {
    cluster.default_link = speed(usual->bits_per_second, usual->microseconds);
  }

  std::vector<ClusterFile::Pair> pairs;
  for (const ClusterFile::Pair& pair : cluster.pairs) {
    if (const auto still_slow = slow.extract(ordered(pair.first, pair.second))) {
      pairs.push_back({pair.first, pair.second, still_slow.mapped()});
    } else if (!is_measured(pair)) {
      pairs.push_back(pair);
    }
  }
  for (const auto& [hosts, link] : slow) {
    if (hosts.first != hosts.second) pairs.push_back({hosts.first, hosts.second, link});
  }
  cluster.pairs = std::move(pairs);
}

}  // namespace

ClusterFile updated(ClusterFile cluster, const Survey& survey) {
  const bool had_sites = !cluster.sites.empty();
  const std::vector<int> places = add_hosts(cluster, survey.ranks);
  add_sites(cluster, survey, places);
  if (!had_sites) remove_pairs_between_sites(cluster);
  update_between_sites(cluster, survey);
  update_links_within_sites(cluster, survey, places);
  return cluster;
}

std::optional<std::string> obstacle_to_sites(ClusterFile cluster, const Survey& survey) {
  const std::vector<int> places = add_hosts(cluster, survey.ranks);
  return add_sites(cluster, survey, places);
}

}  // namespace convoke::tool::probe
