#include "probe/findings.hpp"

#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "display/words.hpp"
#include "probe/sites.hpp"
#include "probe/verdict.hpp"

namespace convoke::tool::probe {
namespace {

using Cause = SlowLink::Cause;

constexpr size_t kMostHostsNamed = 8;  // of a site
constexpr size_t kLongestLine = 2000;

std::string shortfall(const SlowLink& slow) {
  const bool is_narrow = slow.cause == Cause::bandwidth;
  const auto in_units = is_narrow ? in_bit_rate : in_microseconds;
  return text("{} by {}, where {} is typical",
              in_units(is_narrow ? slow.worst.bits_per_second() : slow.worst.microseconds),
              kTransportNames[slow.worst.transport], in_units(slow.typical));
}

std::vector<std::string> site_lines(const Survey& survey) {
  std::vector<std::string> lines;
  for (int site = 0; site < std::ssize(survey.site_names); ++site) {
    std::vector<std::string> hosts = host_names_in(survey, site);
    const size_t more = hosts.size() - std::min(hosts.size(), kMostHostsNamed);
    hosts.resize(hosts.size() - more);
    lines.push_back(text("Site {}: {}{}.", survey.site_names[site], joined(hosts),
                         more == 0 ? "" : text(" and {} more", more)));
  }
  for (const auto& [sites, link] : links_between_sites(survey)) {
    lines.push_back(text("Between {} and {}: {}, with a round trip of {}.",
                         survey.site_names[sites.first], survey.site_names[sites.second],
                         in_bit_rate(link.bits_per_second), in_time(2 * link.microseconds)));
  }
  return lines;
}

std::vector<std::string> encryption_lines(const Survey& survey) {
  size_t between_hosts = 0;
  size_t encrypted = 0;
  std::vector<Link> limited;
  for (const Link& link : survey.links) {
    const auto [a, b] = survey.hosts_of(link.ranks);
    between_hosts += a != b ? 1 : 0;
    encrypted += link.is_encrypted ? 1 : 0;
    if (is_limited_by_cipher(survey, link)) limited.push_back(link);
  }
  if (between_hosts == 0) return {};
  std::vector lines = {
      text("Encrypted: {} of {} between hosts.", encrypted, counted(between_hosts, "pair"))};
  if (limited.empty()) return lines;
  const Link example = std::ranges::min(limited, {}, &Link::bits_per_second);
  lines.push_back(
      text("The cipher limits {}. It takes {:.0f}% of a core at the {} between ranks {} and {}.",
           counted(limited.size(), "pair"), 100 * cipher_share(survey, example),
           in_bit_rate(example.bits_per_second()), example.ranks.first, example.ranks.second));
  lines.emplace_back(
      "Run more ranks on each host, or set CONVOKE_ENCRYPTION=off on a network that you trust.");
  return lines;
}

const char* in_words(Directions slow) {
  if (slow.sending == slow.receiving) return "";
  return slow.sending ? " sends slowly, but receives well" : " receives slowly, but sends well";
}

std::string describe_slow_host(const Survey& survey, int host) {
  const auto example = std::ranges::find_if(survey.slow_links, [&](const SlowLink& slow) {
    const auto [a, b] = slow.worst.ranks;
    return (survey.ranks[a].host == host) != (survey.ranks[b].host == host);
  });
  return text("Slow host: {}{}: {}.", survey.host_name(host),
              in_words(slow_directions(survey, host)), shortfall(*example));
}

std::string describe_slow_link(const Survey& survey, const SlowLink& slow) {
  const auto name = [&](int rank) {
    return text("{} (rank {})", survey.ranks[rank].host_name, rank);
  };
  const auto is_slow = [&](int from, int to) {
    return std::ranges::count(slow.ways, Pair{from, to}) > 0;
  };
  auto [a, b] = slow.worst.ranks;
  if (!is_slow(a, b)) std::swap(a, b);
  const size_t more = slow.pairs.size() - 1;
  return text("Slow link: {}{}: {}.",
              is_slow(b, a) ? text("{} and {}", name(a), name(b))
                            : text("from {} to {}, but not back", name(a), name(b)),
              more == 0 ? "" : text(", with {}", counted(more, "more pair")), shortfall(slow));
}

}  // namespace

std::vector<std::string> findings(const Survey& survey) {
  std::vector<std::string> lines = site_lines(survey);
  std::ranges::move(encryption_lines(survey), std::back_inserter(lines));
  for (const auto [a, b] : survey.unreachable) {
    lines.push_back(text("Unreachable: {} and {} cannot connect in either direction.",
                         survey.host_name(a), survey.host_name(b)));
  }
  for (const SlowInterface& slow : survey.slow_interfaces) {
    lines.push_back(text("Slow interface: {} of {}{}: {}, where {} is typical.", slow.name,
                         survey.host_name(slow.host), in_words(slow.directions),
                         in_bit_rate(slow.bits_per_second), in_bit_rate(slow.typical)));
  }
  for (const int host : survey.slow_hosts) {
    if (std::ranges::count(survey.slow_interfaces, host, &SlowInterface::host) > 0) continue;
    lines.push_back(describe_slow_host(survey, host));
  }
  for (const SlowLink& slow : survey.slow_links) {
    if (!slow.has_slow_host && !slow.has_slow_interface)
      lines.push_back(describe_slow_link(survey, slow));
  }
  if (survey.slow_links.empty() && survey.slow_interfaces.empty())
    lines.emplace_back("No link is slow beside the others.");
  for (std::string& line : lines) line = parse::printable(line, kLongestLine);
  return lines;
}

}  // namespace convoke::tool::probe
