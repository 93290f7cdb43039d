#include "probe/interfaces.hpp"

#include <array>
#include <map>

namespace convoke::tool::probe {
namespace {

// A rail's rate is a by-product, and rougher than a link's. So the host's links must confirm it, by
// falling below this share of the typical one.
constexpr double kShareOfFullLink = 0.85;

enum Direction { kOut, kIn };

using Port = std::pair<int, std::string>;  // a host, and its interface

// The rates of an interface's rails, in each direction and by the other host.
using Rates = std::array<std::map<int, double>, 2>;

// The value that `part` of the values exceed.
double quantile(std::vector<double> values, double part) {
  std::ranges::sort(values, std::greater());
  return values.empty() ? 0 : values[static_cast<size_t>(part * values.size())];
}

// Other load can only slow a rail down, so its best figure counts.
std::map<Port, Rates> rates_within_sites(const Survey& survey) {
  std::map<Port, Rates> ports;
  const auto note = [](double& best, double rate) { best = std::max(best, rate); };
  for (const Rail& rail : survey.rails) {
    const Rank& from = survey.ranks[rail.rank];
    const Rank& to = survey.ranks[rail.peer];
    if (from.site != to.site || from.host == to.host || rail.bits_per_second == 0) continue;
    note(ports[{from.host, rail.interface}][kOut][to.host], rail.bits_per_second);
    const auto end = std::ranges::find(to.interfaces, rail.peer_address, &Interface::address);
    if (end != to.interfaces.end())
      note(ports[{to.host, end->name}][kIn][from.host], rail.bits_per_second);
  }
  return ports;
}

bool has_narrow_links(const Survey& survey, int host, int site, Direction direction) {
  std::vector<double> own;
  std::vector<double> others;
  for (const Link& link : survey.links) {
    const Rank& a = survey.ranks[link.ranks.first];
    const Rank& b = survey.ranks[link.ranks.second];
    if (a.host == b.host || a.site != site || b.site != site) continue;
    const bool is_out = (a.host == host) == (direction == kOut);
    (a.host == host || b.host == host ? own : others)
        .push_back(is_out ? link.bits_per_second_out : link.bits_per_second_back);
  }
  return quantile(own, 0.5) < kShareOfFullLink * quantile(others, 0.25);
}

}  // namespace

std::vector<SlowInterface> find_slow_interfaces(const Survey& survey, double threshold) {
  std::map<int, int> site_of;
  for (const Rank& rank : survey.ranks) site_of[rank.host] = rank.site;
  const std::map<Port, Rates> ports = rates_within_sites(survey);
  std::map<std::pair<int, std::string>, std::vector<double>> by_site_and_name;
  std::map<int, int> sound_ports;  // by host
  for (const auto& [port, rates] : ports) {
    for (const auto& [peer, rate] : rates[kOut])
      by_site_and_name[{site_of[port.first], port.second}].push_back(rate);
  }
  std::map<std::pair<int, std::string>, double> typicals;
  for (const auto& [key, rates] : by_site_and_name) typicals[key] = quantile(rates, 0.25);

  std::vector<SlowInterface> found;
  for (const auto& [port, rates] : ports) {
    const auto& [host, name] = port;
    SlowInterface slow{.host = host, .name = name, .typical = typicals[{site_of[host], name}]};
    for (const Direction direction : {kOut, kIn}) {
      std::vector<double> values;
      for (const auto& [peer, rate] : rates[direction]) values.push_back(rate);
      // A direction that has no figure counts as slow, so that the report does not call it sound.
      const double least = threshold * slow.typical;
      (direction == kOut ? slow.directions.sending : slow.directions.receiving) =
          quantile(values, 0.5) < least;
      if (values.size() >= 2 && quantile(values, 0.1) < least &&
          has_narrow_links(survey, host, site_of[host], direction)) {
        slow.bits_per_second = std::max(slow.bits_per_second, quantile(values, 0.5));
      }
    }
    if (slow.bits_per_second > 0) {
      found.push_back(std::move(slow));
    } else {
      ++sound_ports[host];
    }
  }
  // If all of a host's interfaces are slow, the host is reported instead.
  std::erase_if(found, [&](const SlowInterface& slow) { return !sound_ports.contains(slow.host); });
  return found;
}

std::set<Pair> find_unmeasured_rails(const Survey& survey) {
  std::map<Pair, std::map<std::string, bool>> is_measured;  // from host to host, by interface
  for (const Rail& rail : survey.rails) {
    const Pair way{survey.ranks[rail.rank].host, survey.ranks[rail.peer].host};
    is_measured[way][rail.interface] |= rail.bits_per_second > 0;
  }
  std::set<Pair> pairs;
  for (const auto& [way, rails] : is_measured) {
    if (rails.size() > 1 &&
        std::ranges::any_of(rails, [](const auto& rail) { return !rail.second; })) {
      pairs.insert(ordered(way.first, way.second));
    }
  }
  return pairs;
}

}  // namespace convoke::tool::probe
