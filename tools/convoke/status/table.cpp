// The verdict, and a table by host and rank.
#include <algorithm>
#include <set>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "display/words.hpp"
#include "status/formats.hpp"

namespace convoke::tool {
namespace {

using status::percent;
using status::Report;
using status::Sample;
using Row = std::vector<std::string>;

constexpr int kMostRanksInFull = 32;
constexpr size_t kMostOutliersOfAKind = 4;

// Names come from users and from other hosts, and must not carry terminal escape sequences.
std::string harmless(std::string words) {
  std::ranges::replace_if(
      words, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return words;
}

std::string call_of(const status::RankReport& rank) {
  if (!rank.sample) return text("({})", state_of(rank));
  const Sample& sample = *rank.sample;
  std::string call = sample.call.substr(0, sample.call.find(" ("));
  if (!sample.is_in_call) return call.empty() ? "none yet" : "after " + call;
  if (sample.stalled_for < std::chrono::seconds(1)) return call;
  const std::string peers = sample.waiting_for.empty() ? "any" : in_ranges(sample.waiting_for);
  return text("{}, {:.0f} s for {}", call, seconds_in(sample.stalled_for),
              parse::printable(peers, 20));
}

Row cells_of(const status::Rail& rail) {
  const std::string transport(kTransportNames[rail.transport]);
  if (rail.interface.empty()) return {transport, in_bit_rate(rail.bits_per_second)};
  return {text("{} {}", transport, rail.interface), in_bit_rate(rail.bits_per_second),
          rail.round_trip > Duration::zero() ? in_time(1e6 * seconds_in(rail.round_trip)) : "-",
          text("{:.1f}%", 100 * rail.retransmitted_share)};
}

// One for each of its rails.
void add_rows(std::vector<Row>& rows, const status::RankReport& rank, int number, bool names_host) {
  constexpr size_t kColumnsBeforeRail = 6;
  rows.push_back({names_host ? rank.host_name : "", text("{}", number), call_of(rank)});
  if (!rank.sample) return;
  const Sample& sample = *rank.sample;
  rows.back().insert(rows.back().end(),
                     {three_digits(sample.per_second(sample.calls)),
                      percent(sample.waiting_share()), percent(sample.computing_share())});
  for (const status::Rail& rail : status::rails_of(sample)) {
    if (rows.back().size() > kColumnsBeforeRail) rows.emplace_back(kColumnsBeforeRail);
    std::ranges::move(cells_of(rail), std::back_inserter(rows.back()));
  }
}

std::string table_of(const Report& report, std::vector<int> ranks) {
  std::map<std::string, int> first_on_host;
  for (const int rank : ranks) first_on_host.try_emplace(report.ranks[rank].host_name, rank);
  const auto first_beside = [&](int rank) {
    return first_on_host.at(report.ranks[rank].host_name);
  };
  std::ranges::stable_sort(ranks, {}, first_beside);

  std::vector<Row> rows = {{"Host", "Rank", "Call", "Calls/s", "Waiting", "Computing", "Rail",
                            "Sent", "Round trip", "Resent"}};
  for (const int rank : ranks) add_rows(rows, report.ranks[rank], rank, first_beside(rank) == rank);

  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_words = i == 0 || i == 2 || i == 6;
      line += is_words ? text("{:<{}}  ", harmless(row[i]), widths[i])
                       : text("{:>{}}  ", row[i], widths[i]);
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::vector<int> all_ranks(const Report& report) {
  std::vector<int> ranks(report.size());
  for (int rank = 0; rank < report.size(); ++rank) ranks[rank] = rank;
  return ranks;
}

std::vector<double> figures_of(const Report& report, auto figure) {
  std::vector<double> figures;
  for (const status::RankReport& rank : report.ranks) {
    if (rank.sample) figures.push_back(std::invoke(figure, *rank.sample));
  }
  return figures;
}

// A few of each kind: those that the verdict names, those that do not run, and those that compute
// or resend far more than is usual.
std::vector<int> outliers(const JobStatus& job) {
  const Report& report = job.report;
  std::set<int> found;
  const auto add = [&](std::vector<int> ranks, auto is_outlier) {
    std::erase_if(ranks, [&](int rank) { return !is_outlier(report.ranks[rank]); });
    ranks.resize(std::min(ranks.size(), kMostOutliersOfAKind));
    found.insert(ranks.begin(), ranks.end());
  };
  const auto add_highest = [&](auto figure, double margin) {
    const double least = status::median(figures_of(report, figure)) + margin;
    std::vector<double> values;
    for (const status::RankReport& rank : report.ranks)
      values.push_back(rank.sample ? std::invoke(figure, *rank.sample) : 0);
    std::vector<int> ranks = all_ranks(report);
    std::ranges::stable_sort(ranks, std::greater(), [&](int rank) { return values[rank]; });
    add(ranks, [&](const status::RankReport& rank) {
      return rank.sample && std::invoke(figure, *rank.sample) >= least;
    });
  };
  const auto any = [](const status::RankReport&) { return true; };
  add(job.verdict.stragglers, any);
  add(job.verdict.waiting_for, any);
  for (const status::Interface& end : {job.verdict.interface, job.verdict.peer_interface}) {
    add(all_ranks(report),
        [&](const auto& rank) { return !end.name.empty() && rank.host_name == end.host_name; });
  }
  add(all_ranks(report), [](const auto& rank) { return !rank.sample && is_known(rank); });
  add_highest(&Sample::computing_share, status::kLeastLostShare / 2);
  add_highest(
      [](const Sample& sample) {
        double most = 0;
        for (const status::Rail& rail : status::rails_of(sample))
          most = std::max(most, rail.retransmitted_share);
        return most;
      },
      0.01);
  return {found.begin(), found.end()};
}

std::string summary_of(const Report& report) {
  std::map<std::string_view, int> counts;
  for (const status::RankReport& rank : report.ranks) ++counts[state_of(rank)];
  std::vector<std::string> states;
  states.reserve(counts.size());
  for (const auto& [state, count] : counts) states.push_back(text("{} {}", count, state));
  std::string summary = text("Ranks: {}\n", joined(states));
  if (!counts.contains(kRankStateNames[CONVOKE_RANK_RUNNING])) return summary;

  const auto add = [&](const char* label, auto figure, auto in_words) {
    const std::vector<double> figures = figures_of(report, figure);
    summary += text("{}: {} is typical, from {} to {}\n", label, in_words(status::median(figures)),
                    in_words(std::ranges::min(figures)), in_words(std::ranges::max(figures)));
  };
  add(
      "Calls/s", [](const Sample& sample) { return sample.per_second(sample.calls); },
      three_digits);
  add("Waiting", &Sample::waiting_share, percent);
  add("Computing", &Sample::computing_share, percent);
  add(
      "Sent",
      [](const Sample& sample) {
        double rate = 0;
        for (const status::Rail& rail : status::rails_of(sample)) rate += rail.bits_per_second;
        return rate;
      },
      in_bit_rate);
  return summary;
}

}  // namespace

std::string headline(const JobStatus& job) {
  std::set<std::string> hosts;
  for (const status::RankReport& rank : job.report.ranks) hosts.insert(rank.host_name);
  const std::string& name = job.report.job_name;
  return harmless(text("Job {}: {}{}",
                       name.empty() ? job.id : text("{} (id {})", parse::printable(name), job.id),
                       counted(job.report.ranks.size(), "rank"),
                       hosts.contains("") ? "" : " on " + counted(hosts.size(), "host")));
}

std::string to_table(const JobStatus& job) {
  const Report& report = job.report;
  const double span = status::median(
      figures_of(report, [](const Sample& sample) { return seconds_in(sample.span); }));
  const std::string start = text("{}\n\n{}{}\n", harmless(job.verdict.message), headline(job),
                                 span > 0 ? text(", over the last {:.0f} s", span) : "");
  if (report.size() <= kMostRanksInFull) return start + table_of(report, all_ranks(report));
  const std::vector<int> listed = outliers(job);
  return start + summary_of(report) +
         (listed.empty() ? "No rank stands out; --json has them all.\n"
                         : "\nThese stand out; --json has them all.\n" + table_of(report, listed));
}

}  // namespace convoke::tool
