#include "probe/report.hpp"

#include <cmath>
#include <set>

#include "base/text.hpp"
#include "base/types.hpp"
#include "display/grid.hpp"
#include "display/words.hpp"
#include "probe/sites.hpp"
#include "probe/verdict.hpp"

namespace convoke::tool::probe {
namespace {

using Cause = SlowLink::Cause;

constexpr size_t kMostRanksPrinted = 32;
constexpr size_t kMostRanksWithTips = 128;
constexpr size_t kMostHostsNamed = 8;  // of a site

// Those that were measured.
std::vector<int> ranks_in_links(const Survey& survey) {
  std::set<int> ranks;
  for (const Link& link : survey.links) ranks.insert({link.ranks.first, link.ranks.second});
  return {ranks.begin(), ranks.end()};
}

std::string transport_of(const Link& link) {
  return text("{}{}", kTransportNames[link.transport], link.is_encrypted ? "+tls" : "");
}

// `describe` gives the cell for a link, seen from one of its ranks.
template <class Describe>
Grid make_grid(const Survey& survey, const char* title, Describe describe) {
  const std::vector<int> ranks = ranks_in_links(survey);
  Grid grid{.title = title};
  for (const int from : ranks) {
    grid.columns.push_back(text("{}", from));
    Grid::Row& row = grid.rows.emplace_back();
    row.heading = text("{} ({})", from, survey.ranks[from].host_name);
    for (const int to : ranks) {
      if (from == to) {
        row.cells.push_back({"-"});
        continue;
      }
      const Pair pair{std::min(from, to), std::max(from, to)};
      const Link& link = *std::ranges::lower_bound(survey.links, pair, {}, &Link::ranks);
      row.cells.push_back(describe(link, from));
      if (ranks.size() > kMostRanksWithTips) continue;
      row.cells.back().tip =
          text("{} to {} ({}): {}, by {}", row.heading, to, survey.ranks[to].host_name,
               row.cells.back().words, transport_of(link));
    }
  }
  return grid;
}

// From deep blue for the best to pale for the worst, on a logarithmic scale. The scale is at
// least tenfold, so that noise does not look like a pattern.
std::string shade(double value, double best, double worst) {
  const double span = std::max(std::abs(std::log(worst / best)), std::log(10.0));
  const double part = std::min(std::abs(std::log(value / best)) / span, 1.0);
  const auto blend = [part](int from, int to) { return std::lround(from + (to - from) * part); };
  return text("#{:02x}{:02x}{:02x}", blend(0x5a, 0xe6), blend(0xa2, 0xf1), blend(0xe0, 0xfb));
}

std::set<Pair> slow_pairs(const Survey& survey, Cause cause) {
  std::set<Pair> pairs;
  for (const SlowLink& slow : survey.slow_links) {
    if (slow.cause == cause) pairs.insert(slow.pairs.begin(), slow.pairs.end());
  }
  return pairs;
}

Grid::Cell figure(double value, std::string fill, const Link& link, const std::set<Pair>& slow) {
  const bool is_slow = slow.contains(link.ranks);
  const char* mark = is_slow ? "*" : link.is_estimate ? "~" : "";
  return {text("{}{}", mark, three_digits(value)), std::move(fill), is_slow};
}

Grid bandwidths(const Survey& survey) {
  const auto [worst, best] = std::ranges::minmax(survey.links, {}, &Link::bits_per_second);
  const double highest = best.bits_per_second();
  const double lowest = worst.bits_per_second();
  const std::set<Pair> slow = slow_pairs(survey, Cause::bandwidth);
  return make_grid(
      survey, "Bandwidth in Gbit/s, from row to column", [&](const Link& link, int from) {
        const double rate =
            from == link.ranks.first ? link.bits_per_second_out : link.bits_per_second_back;
        return figure(rate / 1e9, shade(rate, highest, lowest), link, slow);
      });
}

Grid latencies(const Survey& survey) {
  const auto extremes = std::ranges::minmax(survey.links, {}, &Link::microseconds);
  const std::set<Pair> slow = slow_pairs(survey, Cause::latency);
  return make_grid(survey, "Latency in microseconds, one way", [&](const Link& link, int) {
    return figure(link.microseconds,
                  shade(link.microseconds, extremes.min.microseconds, extremes.max.microseconds),
                  link, slow);
  });
}

Grid transports(const Survey& survey) {
  return make_grid(survey, "Transport",
                   [](const Link& link, int) { return Grid::Cell{transport_of(link)}; });
}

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
  if (std::ranges::any_of(survey.links, &Link::is_estimate)) {
    lines.emplace_back("A figure with ~ was measured on other ranks of the same two sites.");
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

std::vector<std::string> findings(const Survey& survey) {
  std::vector<std::string> lines = site_lines(survey);
  std::ranges::move(encryption_lines(survey), std::back_inserter(lines));
  for (const int host : survey.slow_hosts) {
    const auto example = std::ranges::find_if(survey.slow_links, [&](const SlowLink& slow) {
      const auto [a, b] = slow.worst.ranks;
      return (survey.ranks[a].host == host) != (survey.ranks[b].host == host);
    });
    lines.push_back(text("Slow host: {}: {}.", survey.host_name(host), shortfall(*example)));
  }
  for (const SlowLink& slow : survey.slow_links) {
    if (slow.has_slow_host) continue;
    const auto [a, b] = slow.worst.ranks;
    const size_t more = slow.pairs.size() - 1;
    lines.push_back(text("Slow link: {} (rank {}) and {} (rank {}){}: {}.",
                         survey.ranks[a].host_name, a, survey.ranks[b].host_name, b,
                         more == 0 ? "" : text(", with {}", counted(more, "more pair")),
                         shortfall(slow)));
  }
  if (survey.slow_links.empty()) lines.emplace_back("No link is slow beside the others.");
  return lines;
}

std::string headline(const Survey& survey) {
  return text("{} on {}", counted(survey.ranks.size(), "rank"),
              counted(survey.host_count(), "host"));
}

}  // namespace

std::string describe_setup(const Survey& survey) {
  std::string report = headline(survey) + '\n';
  for (const Warning& warning : survey.warnings) report += describe_warning(warning);
  return report;
}

std::string describe_warning(const Warning& warning) {
  return text("Warning: {}\n", warning.message);
}

std::string describe_links(const Survey& survey) {
  if (survey.links.empty()) return "There is no pair to measure; see convoke probe --help.\n";
  std::string report = "\n";
  if (ranks_in_links(survey).size() > kMostRanksPrinted) {
    report += "The matrices are too wide to print; --svg and --json have them.\n\n";
  } else {
    for (const auto make : {transports, latencies, bandwidths}) {
      report += make(survey).to_text() + '\n';
    }
  }
  return report + joined(findings(survey), "\n") + '\n';
}

Picture heat_map(const Survey& survey) {
  Picture picture;
  picture.write(0, 0, headline(survey), {.bold = true});
  if (survey.links.empty()) return picture;
  picture.write(0, picture.bottom(), "Rows and columns are ranks. Darker is faster; red is slow.",
                {.color = "#52606d"});
  bandwidths(survey).draw(picture);
  latencies(survey).draw(picture);
  double y = picture.bottom();
  for (const std::string& line : findings(survey)) {
    picture.write(0, y += Picture::kLineHeight, line, {});
  }
  return picture;
}

}  // namespace convoke::tool::probe
