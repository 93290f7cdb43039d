#include "probe/verdict.hpp"

#include <map>
#include <set>
#include <tuple>

#include "base/parse.hpp"
#include "probe/warnings.hpp"

namespace convoke::tool::probe {
namespace {

using Cause = SlowLink::Cause;

// A few more switches on the way add this much, and are no fault.
constexpr double kHarmlessMicroseconds = 20;

// Links are compared within these, whatever their transports: one that fell back on TCP is slow.
enum class Reach { numa_node, host, network };

Reach reach_of(const Survey& survey, Pair pair) {
  const Rank& a = survey.ranks[pair.first];
  const Rank& b = survey.ranks[pair.second];
  if (a.host != b.host) return Reach::network;
  return a.numa_node == b.numa_node ? Reach::numa_node : Reach::host;
}

Pair hosts_of(const Survey& survey, Pair pair) {
  const auto [low, high] =
      std::minmax(survey.ranks[pair.first].host, survey.ranks[pair.second].host);
  return {low, high};
}

struct Typical {
  double bits_per_second = 0;
  double microseconds = 0;
};

// The better quartile, since one slow host of four already spoils half of the links.
Typical typical(const Survey& survey, Reach reach) {
  std::vector<double> rates;
  std::vector<double> times;
  for (const Link& link : survey.links) {
    if (reach_of(survey, link.ranks) != reach) continue;
    rates.push_back(std::max(link.bits_per_second_out, link.bits_per_second_back));
    times.push_back(link.microseconds);
  }
  if (rates.empty()) return {};
  std::ranges::sort(rates, std::greater());
  std::ranges::sort(times);
  return {rates[rates.size() / 4], times[times.size() / 4]};
}

std::vector<SlowLink> find_slow_links(const Survey& survey, double threshold) {
  std::map<Reach, Typical> typicals;
  for (const Reach reach : {Reach::numa_node, Reach::host, Reach::network}) {
    typicals[reach] = typical(survey, reach);
  }
  const std::vector<bool> crowded = short_of_cores(survey.ranks);
  std::map<std::pair<Pair, Cause>, SlowLink> found;
  for (const Link& link : survey.links) {
    const Reach reach = reach_of(survey, link.ranks);
    const Typical& usual = typicals[reach];
    // Ranks that wait for a core time the scheduler, except in long bursts on a wire.
    const bool waits = crowded[link.ranks.first] || crowded[link.ranks.second];
    const bool is_narrow = (!waits || reach == Reach::network) &&
                           link.bits_per_second() < threshold * usual.bits_per_second;
    const bool is_late =
        !waits && link.microseconds > usual.microseconds / threshold + kHarmlessMicroseconds;
    if (!is_narrow && !is_late) continue;

    const Cause cause = is_narrow ? Cause::bandwidth : Cause::latency;
    SlowLink& slow = found[{hosts_of(survey, link.ranks), cause}];
    slow.cause = cause;
    slow.pairs.push_back(link.ranks);
    const bool is_worse = is_narrow ? link.bits_per_second() < slow.worst.bits_per_second()
                                    : link.microseconds > slow.worst.microseconds;
    if (slow.pairs.size() == 1 || is_worse) {
      slow.worst = link;
      slow.typical = is_narrow ? usual.bits_per_second : usual.microseconds;
    }
  }
  std::vector<SlowLink> slow_links;
  slow_links.reserve(found.size());
  for (auto& [key, slow] : found) slow_links.push_back(std::move(slow));
  return slow_links;
}

// A host is to blame if nearly all its links are slow, and there are other links to go by.
std::vector<int> find_slow_hosts(const Survey& survey) {
  std::map<int, std::set<int>> slow_partners;
  for (const SlowLink& slow : survey.slow_links) {
    const auto [a, b] = hosts_of(survey, slow.worst.ranks);
    if (a == b) continue;
    slow_partners[a].insert(b);
    slow_partners[b].insert(a);
  }
  const size_t others = survey.host_count() - 1;
  std::vector<int> hosts;
  for (const auto& [host, partners] : slow_partners) {
    if (others > 1 && 10 * partners.size() >= 9 * others) hosts.push_back(host);
  }
  if (hosts.size() > others) return {};
  return hosts;
}

LinkSpeed speed(double bits_per_second, double microseconds) {
  return {static_cast<uint64_t>(bits_per_second), static_cast<uint64_t>(microseconds * 1000)};
}

}  // namespace

void judge(Survey& survey, double threshold) {
  survey.slow_links = find_slow_links(survey, threshold);
  survey.slow_hosts = find_slow_hosts(survey);
  for (SlowLink& slow : survey.slow_links) {
    const auto [a, b] = hosts_of(survey, slow.worst.ranks);
    slow.has_slow_host = a != b && (std::ranges::binary_search(survey.slow_hosts, a) ||
                                    std::ranges::binary_search(survey.slow_hosts, b));
  }
}

ClusterFile to_cluster_file(const Survey& survey) {
  // Containers may share a name, and the file can tell hosts apart by nothing else.
  ClusterFile cluster;
  std::map<std::string, int> by_name;
  std::vector<int> place_of_rank;
  for (const Rank& rank : survey.ranks) {
    const auto [entry, is_new] = by_name.emplace(parse::lower_case(rank.host_name), by_name.size());
    if (is_new) cluster.hosts.push_back(entry->first);
    place_of_rank.push_back(entry->second);
  }
  const Typical usual = typical(survey, Reach::network);
  cluster.default_link = speed(usual.bits_per_second, usual.microseconds);

  std::set<Pair> listed;
  for (const SlowLink& slow : survey.slow_links) {
    const Link& link = slow.worst;
    const auto [a, b] =
        std::minmax(place_of_rank[link.ranks.first], place_of_rank[link.ranks.second]);
    if (a == b || !listed.insert({a, b}).second) continue;
    cluster.pairs.push_back({a, b, speed(link.bits_per_second(), link.microseconds)});
  }
  return cluster;
}

}  // namespace convoke::tool::probe
