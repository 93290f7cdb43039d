#include "probe/sites.hpp"

#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "base/text.hpp"

namespace convoke::tool::probe {
namespace {

// The least round trips that separate sites, in microseconds. 2 ms is 200 km of fibre. A single
// host must be farther to be a site, since an overloaded one can take several milliseconds to
// answer.
constexpr double kLeastBetweenSites = 2'000;
constexpr double kLeastToLoneHost = 10'000;

// Between two sites, a round trip is at least this many times the quickest inside either.
constexpr double kLeastContrast = 4;

// `inner` and `other_inner` are the quickest round trips inside two groups. A lone host has none.
bool are_apart(double round_trip, std::optional<double> inner, std::optional<double> other_inner) {
  return round_trip >= (inner && other_inner ? kLeastBetweenSites : kLeastToLoneHost) &&
         round_trip >= kLeastContrast * std::max(inner.value_or(0), other_inner.value_or(0));
}

std::string unused_name(std::set<std::string>& used) {
  for (size_t number = used.size() + 1;; ++number) {
    if (const auto [name, is_new] = used.insert(text("site-{}", number)); is_new) return *name;
  }
}

// The name of each host's site in the file, or an empty one.
std::vector<std::string> listed_sites(const Survey& survey, const ClusterFile& file) {
  std::vector<std::string> names(survey.host_count());
  if (file.sites.empty()) return names;
  const std::vector<int> site_of = file.site_of_host();
  for (int host = 0; host < std::ssize(names); ++host) {
    if (const std::optional<int> listed = file.find_host(survey.host_name(host))) {
      names[host] = file.sites[site_of[*listed]].name;
    }
  }
  return names;
}

}  // namespace

// Single-linkage clustering: groups merge along their quickest round trips, so one good measurement
// outweighs any number of disturbed ones.
std::vector<int> group_hosts(int hosts, std::vector<RoundTrip> round_trips) {
  std::ranges::sort(round_trips, {}, &RoundTrip::microseconds);
  std::vector<int> group_of(hosts);
  std::iota(group_of.begin(), group_of.end(), 0);
  std::vector<std::optional<double>> inner(hosts);
  // A merge can bring a host that was left alone within reach of a group, so passes repeat.
  for (bool merged = true; std::exchange(merged, false);) {
    for (const auto& [ends, microseconds] : round_trips) {
      const auto [a, b] = ordered(group_of[ends.first], group_of[ends.second]);
      if (a == b || are_apart(microseconds, inner[a], inner[b])) continue;
      inner[a] = std::min(
          {microseconds, inner[a].value_or(microseconds), inner[b].value_or(microseconds)});
      std::ranges::replace(group_of, b, a);
      merged = true;
    }
  }
  return group_of;
}

void find_sites(Survey& survey, const std::vector<Link>& pings, const ClusterFile& file) {
  std::vector<RoundTrip> round_trips;
  round_trips.reserve(pings.size());
  for (const Link& ping : pings) {
    round_trips.push_back({survey.hosts_of(ping.ranks), ping.quickest_round_trip});
  }
  std::ranges::sort(round_trips, {}, &RoundTrip::microseconds);
  const std::vector<int> group_of = group_hosts(survey.host_count(), round_trips);

  // A host that the file lacks joins the nearest listed host of its group.
  const std::vector<std::string> listed = listed_sites(survey, file);
  std::vector<std::string> names = listed;
  for (const RoundTrip& round_trip : round_trips) {
    const auto [a, b] = round_trip.hosts;
    if (group_of[a] != group_of[b]) continue;
    if (names[a].empty()) names[a] = listed[b];
    if (names[b].empty()) names[b] = listed[a];
  }

  std::set<std::string> used;
  for (const ClusterFile::HostGroup& site : file.sites) used.insert(site.name);
  std::map<std::string, int> numbers;
  survey.site_names.clear();
  for (int host = 0; host < std::ssize(names); ++host) {
    std::string& name = names[host];
    if (name.empty()) name = group_of[host] == host ? unused_name(used) : names[group_of[host]];
    if (numbers.try_emplace(name, numbers.size()).second) survey.site_names.push_back(name);
  }
  for (Rank& rank : survey.ranks) rank.site = numbers[names[rank.host]];
  if (file.sites.empty() && numbers.size() == 1) survey.site_names.clear();
}

void estimate_links_between_sites(Survey& survey, const std::vector<int>& ranks,
                                  const std::vector<Link>& pings) {
  const std::map<Pair, SiteLink> site_links = links_between_sites(survey);
  std::map<Pair, const Link*> ping_of_hosts;
  for (const Link& ping : pings) ping_of_hosts[survey.hosts_of(ping.ranks)] = &ping;

  std::vector<Link> estimates;
  for (const int a : ranks) {
    for (const int b : ranks) {
      const Pair pair{a, b};
      if (a > b || !site_links.contains(survey.sites_of(pair)) || survey.is_unreachable(pair) ||
          std::ranges::binary_search(survey.links, pair, {}, &Link::ranks)) {
        continue;
      }
      Link& link = estimates.emplace_back(*ping_of_hosts.at(survey.hosts_of(pair)));
      link.ranks = pair;
      link.bits_per_second_out = site_links.at(survey.sites_of(pair)).bits_per_second;
      link.bits_per_second_back = link.bits_per_second_out;
      link.is_estimate = true;
    }
  }
  survey.links.insert(survey.links.end(), estimates.begin(), estimates.end());
  std::ranges::sort(survey.links, {}, &Link::ranks);
}

std::map<Pair, SiteLink> links_between_sites(const Survey& survey) {
  std::map<Pair, SiteLink> site_links;
  for (const Link& link : survey.links) {
    if (!survey.crosses_sites(link.ranks)) continue;
    SiteLink& best =
        site_links.try_emplace(survey.sites_of(link.ranks), SiteLink{0, link.microseconds})
            .first->second;
    best.bits_per_second = std::max(best.bits_per_second, link.bits_per_second());
    best.microseconds = std::min(best.microseconds, link.microseconds);
  }
  return site_links;
}

std::vector<std::string> host_names_in(const Survey& survey, int site) {
  std::set<int> seen;
  std::vector<std::string> names;
  for (const Rank& rank : survey.ranks) {
    if (rank.site == site && seen.insert(rank.host).second) names.push_back(rank.host_name);
  }
  return names;
}

}  // namespace convoke::tool::probe
