#include "probe/verdict.hpp"

#include <map>
#include <set>

#include "probe/interfaces.hpp"
#include "probe/warnings.hpp"

namespace convoke::tool::probe {
namespace {

using Cause = SlowLink::Cause;

// A few more switches on the way add this much, and are no fault.
constexpr double kHarmlessMicroseconds = 20;

// Links are compared within each of these classes, whatever their transports. So one that fell back
// on TCP shows as slow.
enum class LinkClass { numa_node, host, network };

LinkClass class_of(const Survey& survey, Pair pair) {
  const Rank& a = survey.ranks[pair.first];
  const Rank& b = survey.ranks[pair.second];
  if (a.host != b.host) return LinkClass::network;
  return a.numa_node == b.numa_node ? LinkClass::numa_node : LinkClass::host;
}

// The better quartile rather than the median, since one slow host of four spoils half of the links.
Typical typical(const std::vector<const Link*>& links) {
  std::vector<double> rates;
  std::vector<double> times;
  for (const Link* link : links) {
    rates.push_back(std::max(link->bits_per_second_out, link->bits_per_second_back));
    times.push_back(link->microseconds);
  }
  std::ranges::sort(rates, std::greater());
  std::ranges::sort(times);
  return {rates[rates.size() / 4], times[times.size() / 4]};
}

std::map<int, std::set<int>> hosts_by_site(const Survey& survey) {
  std::map<int, std::set<int>> hosts;
  for (const Rank& rank : survey.ranks) hosts[rank.site].insert(rank.host);
  return hosts;
}

// Sites may have different hardware, so each is compared only with itself. A site of one or two
// hosts has too few links for that, and is compared with the links inside all sites.
std::map<std::pair<int, LinkClass>, Typical> find_typicals(const Survey& survey) {
  std::map<std::pair<int, LinkClass>, std::vector<const Link*>> in_site;
  std::map<LinkClass, std::vector<const Link*>> in_any_site;
  for (const Link& link : survey.links) {
    if (survey.crosses_sites(link.ranks)) continue;
    const LinkClass link_class = class_of(survey, link.ranks);
    in_site[{survey.ranks[link.ranks.first].site, link_class}].push_back(&link);
    in_any_site[link_class].push_back(&link);
  }
  const std::map<int, std::set<int>> hosts = hosts_by_site(survey);
  std::map<std::pair<int, LinkClass>, Typical> typicals;
  for (const auto& [key, links] : in_site) {
    typicals[key] = typical(hosts.at(key.first).size() > 2 ? links : in_any_site[key.second]);
  }
  return typicals;
}

std::vector<SlowLink> find_slow_links(const Survey& survey, double threshold) {
  const std::map<std::pair<int, LinkClass>, Typical> typicals = find_typicals(survey);
  const std::vector<bool> oversubscribed = short_of_cores(survey.ranks);
  std::map<std::pair<Pair, Cause>, SlowLink> found;
  for (const Link& link : survey.links) {
    if (survey.crosses_sites(link.ranks)) continue;
    const LinkClass link_class = class_of(survey, link.ranks);
    const Typical& usual = typicals.at({survey.ranks[link.ranks.first].site, link_class});
    // Ranks that wait for a core measure the scheduler, not the link. Only long bursts over a
    // network still count.
    const bool waits = oversubscribed[link.ranks.first] || oversubscribed[link.ranks.second];
    const bool is_narrow = (!waits || link_class == LinkClass::network) &&
                           link.bits_per_second() < threshold * usual.bits_per_second;
    const bool is_late =
        !waits && link.microseconds > usual.microseconds / threshold + kHarmlessMicroseconds;
    if (!is_narrow && !is_late) continue;

    const Cause cause = is_narrow ? Cause::bandwidth : Cause::latency;
    SlowLink& slow = found[{survey.hosts_of(link.ranks), cause}];
    slow.cause = cause;
    slow.pairs.push_back(link.ranks);
    const auto [a, b] = link.ranks;
    const double least = threshold * usual.bits_per_second;
    if (!is_narrow || link.bits_per_second_out < least) slow.ways.push_back({a, b});
    if (!is_narrow || link.bits_per_second_back < least) slow.ways.push_back({b, a});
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

// A host is slow if nearly all its links in its site are, unless that is true of all the site's
// hosts.
std::vector<int> find_slow_hosts(const Survey& survey) {
  std::map<int, std::set<int>> slow_partners;
  for (const SlowLink& slow : survey.slow_links) {
    const auto [a, b] = survey.hosts_of(slow.worst.ranks);
    if (a == b) continue;
    slow_partners[a].insert(b);
    slow_partners[b].insert(a);
  }
  std::vector<int> slow_hosts;
  for (const auto& [site, hosts] : hosts_by_site(survey)) {
    const size_t others = hosts.size() - 1;
    std::vector<int> slow;
    std::ranges::copy_if(hosts, std::back_inserter(slow), [&](int host) {
      return others > 1 && 10 * slow_partners[host].size() >= 9 * others;
    });
    if (slow.size() <= others) slow_hosts.insert(slow_hosts.end(), slow.begin(), slow.end());
  }
  std::ranges::sort(slow_hosts);
  return slow_hosts;
}

}  // namespace

void judge(Survey& survey, double threshold) {
  survey.slow_links = find_slow_links(survey, threshold);
  survey.slow_hosts = find_slow_hosts(survey);
  survey.slow_interfaces = find_slow_interfaces(survey, threshold);
  for (SlowLink& slow : survey.slow_links) {
    slow.has_slow_interface =
        slow.cause == Cause::bandwidth && has_slow_interface(survey, slow.worst.ranks);
    const auto [a, b] = survey.hosts_of(slow.worst.ranks);
    slow.has_slow_host = a != b && (std::ranges::binary_search(survey.slow_hosts, a) ||
                                    std::ranges::binary_search(survey.slow_hosts, b));
  }
}

bool has_slow_interface(const Survey& survey, Pair ranks) {
  const Pair hosts = survey.hosts_of(ranks);
  return hosts.first != hosts.second &&
         std::ranges::any_of(survey.slow_interfaces, [&](const SlowInterface& slow) {
           return slow.host == hosts.first || slow.host == hosts.second;
         });
}

// A direction counts only if it has over half as many slow links as the other, since a stray one
// may have a cause of its own.
Directions slow_directions(const Survey& survey, int host) {
  int out = 0;
  int in = 0;
  for (const SlowLink& slow : survey.slow_links) {
    for (const auto [from, to] : slow.ways) {
      const bool sends = survey.ranks[from].host == host;
      const bool receives = survey.ranks[to].host == host;
      if (sends != receives) ++(sends ? out : in);
    }
  }
  return {2 * out > in, 2 * in > out};
}

bool has_fault(const Survey& survey) {
  return !survey.unreachable.empty() || !survey.slow_links.empty() ||
         !survey.slow_interfaces.empty() ||
         std::ranges::any_of(survey.warnings, [](const Warning& warning) {
           return warning.kind == "mtu" || warning.kind == "memlock";
         });
}

double cipher_share(const Survey& survey, const Link& link) {
  if (!link.is_encrypted) return 0;
  return link.bits_per_second() / std::min(survey.ranks[link.ranks.first].cipher_bits_per_second,
                                           survey.ranks[link.ranks.second].cipher_bits_per_second);
}

// One thread both encrypts and sends, and the kernel's work can take twice as long as the cipher's.
// So at a share of 0.3 the core may have no time left, unless a full NIC explains the rate.
bool is_limited_by_cipher(const Survey& survey, const Link& link) {
  constexpr double kShareOnFullCore = 0.3;
  constexpr double kShareOfFullNic = 0.85;
  const auto is_full = [rate = link.bits_per_second()](const Interface& interface) {
    const auto speed = static_cast<double>(interface.bits_per_second);
    return rate >= kShareOfFullNic * speed && rate <= speed;
  };
  return cipher_share(survey, link) >= kShareOnFullCore &&
         std::ranges::none_of(survey.ranks[link.ranks.first].interfaces, is_full) &&
         std::ranges::none_of(survey.ranks[link.ranks.second].interfaces, is_full);
}

std::optional<Typical> typical_between_hosts(const Survey& survey) {
  std::optional<Typical> slowest;
  for (const auto& [site_and_class, usual] : find_typicals(survey)) {
    if (site_and_class.second != LinkClass::network) continue;
    slowest = {std::min(usual.bits_per_second, slowest.value_or(usual).bits_per_second),
               std::max(usual.microseconds, slowest.value_or(usual).microseconds)};
  }
  return slowest;
}

}  // namespace convoke::tool::probe
