#include "probe/probe.hpp"

#include <unistd.h>

#include <cstdio>

#include "base/time.hpp"
#include "comm.hpp"
#include "display/output_file.hpp"
#include "print.hpp"
#include "probe/cluster_text.hpp"
#include "probe/cluster_update.hpp"
#include "probe/gather.hpp"
#include "probe/interfaces.hpp"
#include "probe/meter.hpp"
#include "probe/reach.hpp"
#include "probe/report.hpp"
#include "probe/rounds.hpp"
#include "probe/sites.hpp"
#include "probe/verdict.hpp"
#include "probe/warnings.hpp"

namespace convoke::tool::probe {
namespace {

// A line on the terminal, for as long as this lives.
class ProgressBar {
 public:
  ProgressBar(bool wanted, const char* label, size_t steps)
      : shown_(wanted && ::isatty(STDERR_FILENO) != 0), label_(label), steps_(steps) {}
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (shown_) std::fputs("\033[K", stderr);
  }

  void start_step() {
    constexpr size_t kWidth = 30;
    if (!shown_) return;
    std::string line = text("{} [{:.<{}}] round {} of {}", label_,
                            std::string(kWidth * done_ / steps_, '#'), kWidth, done_ + 1, steps_);
    if (done_ > 0) {
      const Duration left = (Clock::now() - start_) / done_ * (steps_ - done_);
      line += text(", {} left", describe(std::chrono::ceil<std::chrono::seconds>(left)));
    }
    std::fprintf(stderr, "%s\033[K\r", line.c_str());
    ++done_;
  }

 private:
  bool shown_;
  const char* label_;
  size_t steps_;
  size_t done_ = 0;
  Time start_ = Clock::now();
};

std::vector<Site> ranks_to_measure(const Survey& survey, bool one_per_host) {
  std::vector<std::vector<int>> ranks_of_host(survey.host_count());
  for (int rank = 0; rank < std::ssize(survey.ranks); ++rank) {
    std::vector<int>& ranks = ranks_of_host[survey.ranks[rank].host];
    if (ranks.empty() || !one_per_host) ranks.push_back(rank);
  }
  std::vector<Site> sites(std::ranges::max(survey.ranks, {}, &Rank::site).site + 1);
  for (std::vector<int>& ranks : ranks_of_host) {
    sites[survey.ranks[ranks.front()].site].push_back(std::move(ranks));
  }
  return sites;
}

std::vector<Link> measure_rounds(const Team& team, const Survey& survey,
                                 const std::vector<Round>& rounds, double seconds,
                                 const char* label,
                                 Link (Meter::*method)(Pair, double) = &Meter::measure) {
  const int rank = team.rank();
  Meter meter(team.comm());
  ProgressBar progress(rank == 0, label, rounds.size());
  std::vector<Link> links;
  for (const Round& round : rounds) {
    progress.start_step();
    for (const Pair pair : round) {
      if ((rank != pair.first && rank != pair.second) || survey.is_unreachable(pair)) continue;
      const Link link = (meter.*method)(pair, seconds);
      if (rank == pair.first) links.push_back(link);
    }
    team.barrier();
  }
  return gather_links(team, links);
}

// Finds the sites by pinging between every two hosts, and tells every rank. Rank 0 gets the pings.
// The links between the sites that appear are pinged again for longer, so that a passing
// disturbance does not make a site.
std::vector<Link> locate(const Team& team, double seconds, const ClusterFile& file,
                         Survey& survey) {
  std::vector<Link> pings;
  const auto ping = [&](const std::vector<Round>& rounds, double seconds_each) {
    std::ranges::copy(measure_rounds(team, survey, rounds, seconds_each, "locating", &Meter::ping),
                      std::back_inserter(pings));
    if (team.rank() == 0) find_sites(survey, pings, file);
    broadcast_sites(team, survey.ranks);
  };
  ping(plan_rounds_within(ranks_to_measure(survey, /*one_per_host=*/true)), seconds);
  ping(plan_rounds_between(ranks_to_measure(survey, /*one_per_host=*/true)), 20 * seconds);
  return pings;
}

// Measures each link that looks slow again for longer, so that a passing disturbance is not
// reported.
void check_suspects(const Team& team, std::vector<Round> rounds, double seconds, Survey& survey) {
  std::vector<Pair> suspects;
  for (const SlowLink& slow : survey.slow_links) {
    suspects.insert(suspects.end(), slow.pairs.begin(), slow.pairs.end());
  }
  const std::set<Pair> unmeasured = find_unmeasured_rails(survey);
  for (const Link& link : survey.links) {
    const bool is_unmeasured =
        !survey.crosses_sites(link.ranks) && unmeasured.contains(survey.hosts_of(link.ranks));
    if (is_unmeasured || has_slow_interface(survey, link.ranks)) suspects.push_back(link.ranks);
  }
  suspects = unite_pairs(team, suspects);
  for (Round& round : rounds) {
    std::erase_if(round, [&](Pair pair) { return !std::ranges::binary_search(suspects, pair); });
  }
  std::erase(rounds, Round());

  for (const Link& again : measure_rounds(team, survey, rounds, 3 * seconds, "checking")) {
    Link& link = *std::ranges::lower_bound(survey.links, again.ranks, {}, &Link::ranks);
    link.microseconds = std::min(link.microseconds, again.microseconds);
    link.bits_per_second_out = std::max(link.bits_per_second_out, again.bits_per_second_out);
    link.bits_per_second_back = std::max(link.bits_per_second_back, again.bits_per_second_back);
  }
  std::ranges::move(gather_rails(team), std::back_inserter(survey.rails));
}

std::string cluster_file_text(const std::string& path, const Survey& survey) {
  return updated_text(old_content(path), path, survey);
}

// Reads the cluster file, and checks that it can be updated before any time is spent. If it cannot,
// rank 0 throws and the others get nothing. Otherwise rank 0 gets its contents.
std::optional<ClusterFile> file_to_update(const Team& team, const std::string& path,
                                          Survey survey) {
  ClusterFile file;
  std::optional<Error> fault;
  try {
    if (team.rank() == 0) {
      file = old_cluster(old_content(path), path);
      if (!file.sites.empty()) find_sites(survey, {}, file);
      cluster_file_text(path, survey);
    }
  } catch (const Error& error) {
    fault = error;
  }
  const bool is_sound = broadcast_flag(team, !fault);
  if (fault) throw Error(*fault);
  return is_sound ? std::optional(std::move(file)) : std::nullopt;
}

void warn_of_unwritten_sites(const Options& options, const ClusterFile& file, Survey& survey) {
  if (!options.cluster_file) return;
  const std::optional<std::string> obstacle = obstacle_to_sites(file, survey);
  if (!obstacle) return;
  survey.warnings.push_back({"sites", text("{} cannot take the sites that were found: {}.",
                                           *options.cluster_file, *obstacle)});
  if (!options.json) print(describe_warning(survey.warnings.back()));
}

void report(const Options& options, const std::vector<Site>& sites, const std::vector<Link>& pings,
            Survey& survey) {
  std::vector<int> ranks;
  for (const Site& site : sites) {
    for (const std::vector<int>& host : site) ranks.insert(ranks.end(), host.begin(), host.end());
  }
  estimate_links_between_sites(survey, ranks, pings);
  judge(survey, options.threshold);
  print(options.json ? to_json(survey) : describe_links(survey));
  if (options.cluster_file) {
    write_file(*options.cluster_file, cluster_file_text(*options.cluster_file, survey));
  }
  if (options.svg) write_file(*options.svg, heat_map(survey).svg());
}

}  // namespace

void check(const Options& options) {
  if (!(options.seconds > 0 && options.seconds <= 60)) {
    refuse("--seconds must be above 0 and at most 60, not {}", options.seconds);
  }
  if (!(options.threshold > 0 && options.threshold < 1)) {
    refuse("--threshold must be between 0 and 1, not {}", options.threshold);
  }
  if (options.svg && options.cluster_file && are_one_file(*options.svg, *options.cluster_file)) {
    refuse("--svg and --cluster-file name one file, {}", *options.svg);
  }
}

int run(const Options& options) {
  const Comm comm = create_comm_despite_cuts();
  Survey survey{.ranks = list_ranks(comm.get())};
  const Reach reach = test_reach(comm.get(), survey);
  const Team team(comm.get(), reach.hub);
  const bool is_reporter = team.rank() == 0;
  survey.unreachable = unite_pairs(team, reach.unreachable);
  gather_ranks(team, survey.ranks);
  const std::optional<ClusterFile> file =
      options.cluster_file ? file_to_update(team, *options.cluster_file, survey) : ClusterFile();
  if (!file) return 0;
  survey.warnings = find_setup_faults(survey.ranks);
  if (is_reporter && !options.json) print(describe_setup(survey));

  const std::vector<Link> pings = locate(team, options.seconds, *file, survey);
  if (is_reporter) warn_of_unwritten_sites(options, *file, survey);
  const std::vector<Site> sites = ranks_to_measure(survey, options.one_per_host);
  std::vector<Round> rounds = plan_rounds_within(sites);
  std::ranges::move(plan_rounds_between(sites), std::back_inserter(rounds));
  survey.links = measure_rounds(team, survey, rounds, options.seconds, "probing");
  survey.rails = gather_rails(team);
  judge(survey, options.threshold);
  check_suspects(team, rounds, options.seconds, survey);
  if (is_reporter) report(options, sites, pings, survey);

  // A launcher ends the job when a rank fails, so the broadcast holds them all until the report is
  // out.
  return options.check && broadcast_flag(team, has_fault(survey)) ? 1 : 0;
}

}  // namespace convoke::tool::probe
