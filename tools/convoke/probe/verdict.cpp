#include "probe/verdict.hpp"

#include <map>
#include <set>
#include <tuple>

#include "base/error.hpp"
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

// Within the range that a cluster file allows.
LinkSpeed speed(double bits_per_second, double microseconds) {
  return {static_cast<uint64_t>(std::clamp(bits_per_second, 1e6, 1e14)),
          static_cast<uint64_t>(std::clamp(microseconds * 1000, 1.0, 1e9))};
}

// Each rank's place among the file's hosts. Containers may share a name, and the file can tell
// hosts apart by nothing else.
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
  cluster.hosts.insert(cluster.hosts.end(), new_hosts.begin(), new_hosts.end());
  return place_of_rank;
}

Pair ordered(int a, int b) { return {std::min(a, b), std::max(a, b)}; }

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

ClusterFile updated(ClusterFile cluster, const Survey& survey) {
  const std::vector<int> places = add_hosts(cluster, survey.ranks);
  using Speeds = std::map<Pair, LinkSpeed>;  // by the places of two hosts
  const auto note = [&](Speeds& speeds, const Link& link) {
    if (reach_of(survey, link.ranks) != Reach::network) return;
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
  // Links that are known to be slow say nothing of what is typical.
  if (std::ranges::count_if(cluster.pairs, is_measured) == std::ssize(measured)) {
    slow = measured;
  } else {
    const Typical usual = typical(survey, Reach::network);
    cluster.default_link = speed(usual.bits_per_second, usual.microseconds);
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
  return cluster;
}

}  // namespace convoke::tool::probe
