#include "probe/probe.hpp"

#include <unistd.h>

#include <cstdio>

#include "base/time.hpp"
#include "comm.hpp"
#include "display/output_file.hpp"
#include "print.hpp"
#include "probe/census.hpp"
#include "probe/cluster_text.hpp"
#include "probe/meter.hpp"
#include "probe/report.hpp"
#include "probe/rounds.hpp"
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

std::vector<std::vector<int>> ranks_to_measure(const Survey& survey, bool one_per_host) {
  std::vector<std::vector<int>> ranks_of_host(survey.host_count());
  for (int rank = 0; rank < std::ssize(survey.ranks); ++rank) {
    std::vector<int>& ranks = ranks_of_host[survey.ranks[rank].host];
    if (ranks.empty() || !one_per_host) ranks.push_back(rank);
  }
  return ranks_of_host;
}

std::vector<Link> play(convoke_comm* comm, const std::vector<Round>& rounds, double seconds,
                       const char* label) {
  const int rank = convoke_comm_rank(comm);
  Meter meter(comm);
  ProgressBar progress(rank == 0, label, rounds.size());
  std::vector<Link> links;
  for (const Round& round : rounds) {
    progress.start_step();
    for (const Pair pair : round) {
      if (rank != pair.first && rank != pair.second) continue;
      const Link link = meter.measure(pair, seconds);
      if (rank == pair.first) links.push_back(link);
    }
    require(convoke_barrier(comm, nullptr));
  }
  return gather_links(comm, links);
}

// A passing disturbance must not give a link a bad name, so each suspect gets a longer second try.
void check_suspects(convoke_comm* comm, std::vector<Round> rounds, double seconds, Survey& survey) {
  std::vector<Pair> suspects;
  for (const SlowLink& slow : survey.slow_links) {
    suspects.insert(suspects.end(), slow.pairs.begin(), slow.pairs.end());
  }
  std::ranges::sort(suspects);
  suspects = broadcast_pairs(comm, suspects);
  for (Round& round : rounds) {
    std::erase_if(round, [&](Pair pair) { return !std::ranges::binary_search(suspects, pair); });
  }
  std::erase(rounds, Round());

  for (const Link& again : play(comm, rounds, 3 * seconds, "checking")) {
    Link& link = *std::ranges::lower_bound(survey.links, again.ranks, {}, &Link::ranks);
    link.microseconds = std::min(link.microseconds, again.microseconds);
    link.bits_per_second_out = std::max(link.bits_per_second_out, again.bits_per_second_out);
    link.bits_per_second_back = std::max(link.bits_per_second_back, again.bits_per_second_back);
  }
}

std::string cluster_file_text(const std::string& path, const Survey& survey) {
  return updated_text(old_content(path), path, survey);
}

// Finds a fault in the file before any time is spent. Rank 0 throws it, once the others know.
bool can_update(convoke_comm* comm, const std::string& path, const Survey& survey) {
  std::optional<Error> fault;
  try {
    if (convoke_comm_rank(comm) == 0) cluster_file_text(path, survey);
  } catch (const Error& error) {
    fault = error;
  }
  const bool is_sound = broadcast_flag(comm, !fault);
  if (fault) throw Error(*fault);
  return is_sound;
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
  const Comm comm = create_comm(nullptr);
  const bool is_reporter = convoke_comm_rank(comm.get()) == 0;
  Survey survey{.ranks = gather_ranks(comm.get())};
  if (options.cluster_file && !can_update(comm.get(), *options.cluster_file, survey)) return 0;
  survey.warnings = find_setup_faults(survey.ranks);
  if (is_reporter && !options.json) print(describe_setup(survey));

  const std::vector<Round> rounds = plan_rounds(ranks_to_measure(survey, options.one_per_host));
  survey.links = play(comm.get(), rounds, options.seconds, "probing");
  judge(survey, options.threshold);
  check_suspects(comm.get(), rounds, options.seconds, survey);
  if (!is_reporter) return 0;

  judge(survey, options.threshold);
  print(options.json ? to_json(survey) : describe_links(survey));
  if (options.cluster_file) {
    write_file(*options.cluster_file, cluster_file_text(*options.cluster_file, survey));
  }
  if (options.svg) write_file(*options.svg, heat_map(survey).svg());
  return 0;
}

}  // namespace convoke::tool::probe
