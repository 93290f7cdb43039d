#include "probe/report.hpp"

#include <cmath>
#include <set>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "display/grid.hpp"
#include "display/words.hpp"
#include "probe/findings.hpp"

namespace convoke::tool::probe {
namespace {

using Cause = SlowLink::Cause;

constexpr size_t kMostRanksPrinted = 32;
constexpr size_t kMostRanksWithTips = 128;
constexpr const char* kBestShade = "#5aa2e0";
constexpr const char* kWorstShade = "#e6f1fb";

// Those that were measured.
std::vector<int> ranks_in_links(const Survey& survey) {
  std::set<int> ranks;
  for (const Link& link : survey.links) ranks.insert({link.ranks.first, link.ranks.second});
  return {ranks.begin(), ranks.end()};
}

std::string transport_of(const Link& link) {
  return text("{}{}", kTransportNames[link.transport], link.is_encrypted ? "+tls" : "");
}

// `describe` gives the cell for a link in one direction, which is a pair with the sender first.
template <class Describe>
Grid make_grid(const Survey& survey, const char* title, Describe describe) {
  const std::vector<int> ranks = ranks_in_links(survey);
  Grid grid{.title = title};
  for (const int from : ranks) {
    grid.columns.push_back(text("{}", from));
    Grid::Row& row = grid.rows.emplace_back();
    row.heading = text("{} ({})", from, parse::printable(survey.ranks[from].host_name));
    for (const int to : ranks) {
      if (from == to) {
        row.cells.push_back({"-"});
        continue;
      }
      const Pair pair{std::min(from, to), std::max(from, to)};
      const auto found = std::ranges::lower_bound(survey.links, pair, {}, &Link::ranks);
      if (found == survey.links.end() || found->ranks != pair) {
        row.cells.push_back(survey.is_unreachable(pair) ? Grid::Cell{"x", "white", true}
                                                        : Grid::Cell{"?"});
        continue;
      }
      const Link& link = *found;
      row.cells.push_back(describe(link, Pair{from, to}));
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

std::set<Pair> slow_ways(const Survey& survey, Cause cause) {
  std::set<Pair> ways;
  for (const SlowLink& slow : survey.slow_links) {
    if (slow.cause == cause) ways.insert(slow.ways.begin(), slow.ways.end());
  }
  return ways;
}

Grid::Cell figure(double value, std::string fill, const Link& link, bool is_slow) {
  const char* mark = is_slow ? "*" : link.is_estimate ? "~" : "";
  return {text("{}{}", mark, three_digits(value)), std::move(fill), is_slow};
}

Grid bandwidths(const Survey& survey) {
  const auto [worst, best] = std::ranges::minmax(survey.links, {}, &Link::bits_per_second);
  const double highest = best.bits_per_second();
  const double lowest = worst.bits_per_second();
  const std::set<Pair> slow = slow_ways(survey, Cause::bandwidth);
  return make_grid(
      survey, "Bandwidth in Gbit/s, from row to column", [&](const Link& link, Pair way) {
        const double rate =
            way == link.ranks ? link.bits_per_second_out : link.bits_per_second_back;
        return figure(rate / 1e9, shade(rate, highest, lowest), link, slow.contains(way));
      });
}

Grid latencies(const Survey& survey) {
  const auto extremes = std::ranges::minmax(survey.links, {}, &Link::microseconds);
  const std::set<Pair> slow = slow_ways(survey, Cause::latency);
  return make_grid(survey, "Latency in microseconds, one way", [&](const Link& link, Pair way) {
    return figure(link.microseconds,
                  shade(link.microseconds, extremes.min.microseconds, extremes.max.microseconds),
                  link, slow.contains(way));
  });
}

Grid transports(const Survey& survey) {
  return make_grid(survey, "Transport",
                   [](const Link& link, Pair) { return Grid::Cell{transport_of(link)}; });
}

// The marks that the matrices have, each with its meaning.
std::vector<std::pair<Grid::Cell, const char*>> marks_in(const Survey& survey) {
  std::vector<std::pair<Grid::Cell, const char*>> marks;
  if (!survey.slow_links.empty())
    marks.emplace_back(Grid::Cell{"*", "white", true}, "slow, from the row's rank to the column's");
  if (!survey.unreachable.empty())
    marks.emplace_back(Grid::Cell{"x", "white", true}, "the two hosts cannot reach each other");
  if (std::ranges::any_of(survey.links, &Link::is_estimate)) {
    marks.emplace_back(Grid::Cell{"~"}, "measured on other ranks of the same two sites");
  }
  return marks;
}

void draw_legend(const Survey& survey, Picture& picture) {
  constexpr double kWidth = 30;
  auto entries = marks_in(survey);
  entries.insert(entries.begin(), {{{"", kBestShade}, "the fastest"},
                                   {{"", kWorstShade}, "the slowest, or ten times slower"}});
  picture.write(0, picture.bottom() + Picture::kLineHeight, "Legend", {.bold = true});
  for (const auto& [cell, meaning] : entries) {
    const double y = picture.bottom() + 3;
    cell.draw(picture, {0, y, kWidth, Picture::kLineHeight}, true);
    picture.write(kWidth + 10, y, meaning, {});
  }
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
    const auto marks = marks_in(survey);
    for (const auto& [cell, meaning] : marks) report += text("{}  {}\n", cell.words, meaning);
    if (!marks.empty()) report += '\n';
  }
  return report + joined(findings(survey), "\n") + '\n';
}

Picture heat_map(const Survey& survey) {
  Picture picture;
  picture.write(0, 0, headline(survey), {.bold = true});
  if (survey.links.empty()) return picture;
  picture.write(0, picture.bottom(), "Rows and columns are ranks.", {.color = "#52606d"});
  bandwidths(survey).draw(picture);
  latencies(survey).draw(picture);
  draw_legend(survey, picture);
  double y = picture.bottom();
  for (const std::string& line : findings(survey)) {
    picture.write(0, y += Picture::kLineHeight, line, {});
  }
  return picture;
}

}  // namespace convoke::tool::probe
