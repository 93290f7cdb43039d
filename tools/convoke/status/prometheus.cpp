// Prometheus's text format, in which each metric's samples stand together, after its description.
#include <algorithm>

#include "base/text.hpp"
#include "status/formats.hpp"

namespace convoke::tool {
namespace {

// The format demands UTF-8, which a name need not be. So other bytes than ASCII's are written as in
// a URL, which keeps different names apart.
std::string label(std::string_view name, std::string_view value) {
  std::string escaped;
  for (const char letter : value) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '\\' || letter == '"') {
      escaped += {'\\', letter};
    } else if (letter == '\n') {
      escaped += "\\n";
    } else {
      escaped += byte < ' ' || byte > '~' ? text("%{:02X}", byte) : std::string(1, letter);
    }
  }
  return text(R"({}="{}")", name, escaped);
}

class Gauges {
 public:
  void add(const std::string& name, const char* meaning, const std::string& labels, double value) {
    std::string& lines = metrics_[name];
    if (lines.empty())
      lines = text("# HELP convoke_{0} {1}\n# TYPE convoke_{0} gauge\n", name, meaning);
    lines += text("convoke_{}{{{}}} {:.6g}\n", name, labels, value);
  }

  std::string to_text() const {
    std::string all;
    for (const auto& [name, lines] : metrics_) all += lines;
    return all;
  }

 private:
  std::map<std::string, std::string> metrics_;
};

void add_rail(Gauges& gauges, const std::string& of_rank, const status::Rail& rail) {
  const std::string labels =
      text("{},{},{}", of_rank, label("transport", kTransportNames[rail.transport]),
           label("interface", rail.interface));
  gauges.add("rail_sent_bytes_per_second", "What the rank sends on the rail.", labels,
             rail.bits_per_second / 8);
  if (rail.interface.empty()) return;
  gauges.add("rail_round_trip_seconds", "The longest round trip to any host.", labels,
             seconds_in(rail.round_trip));
  gauges.add("rail_retransmitted_ratio", "The share of packets that were sent again.", labels,
             rail.retransmitted_share);
}

void add_sample(Gauges& gauges, const std::string& labels, const status::Sample& sample) {
  gauges.add("rank_calls_per_second", "Collectives, sends and receives.", labels,
             sample.per_second(sample.calls));
  gauges.add("rank_waiting_ratio", "The share of its time in calls that could not move.", labels,
             sample.waiting_share());
  gauges.add("rank_computing_ratio", "The share of its time outside calls.", labels,
             sample.computing_share());
  gauges.add("rank_stalled_seconds", "For how long its present call has not moved.", labels,
             seconds_in(sample.stalled_for));
  for (const status::Rail& rail : status::rails_of(sample)) add_rail(gauges, labels, rail);
}

// Prometheus keeps the label `job` for itself.
void add_job(Gauges& gauges, const JobStatus& job) {
  const status::Verdict& verdict = job.verdict;
  const std::string of_job = label("job_name", job.report.job_name) + ',' + label("job_id", job.id);
  for (size_t health = 0; health < kHealthNames.size(); ++health) {
    gauges.add("job_health", "1 for the verdict's kind.",
               of_job + ',' + label("health", kHealthNames[health]),
               health == verdict.health ? 1 : 0);
  }
  gauges.add("job_lost_ratio", "The share of the ranks' time that a straggler or a link costs.",
             of_job, verdict.lost_share);
  for (const status::Interface& end : {verdict.interface, verdict.peer_interface}) {
    if (end.name.empty()) continue;
    gauges.add("interface_at_fault", "1 for an interface that the verdict names.",
               text("{},{},{}", of_job, label("host", end.host_name), label("interface", end.name)),
               1);
  }

  std::vector<int> stragglers = verdict.stragglers;
  std::ranges::sort(stragglers);
  for (int number = 0; number < job.report.size(); ++number) {
    const status::RankReport& rank = job.report.ranks[number];
    if (!is_known(rank)) continue;
    const std::string labels =
        text(R"({},{},rank="{}")", of_job, label("host", rank.host_name), number);
    gauges.add("rank_up", "1 if the rank answers.", labels, rank.sample ? 1 : 0);
    gauges.add("rank_straggler", "1 if the others lose time to the rank.", labels,
               std::ranges::binary_search(stragglers, number) ? 1 : 0);
    gauges.add("rank_awaited", "1 if a stalled call needs the rank.", labels,
               std::ranges::binary_search(verdict.waiting_for, number) ? 1 : 0);
    if (rank.sample) add_sample(gauges, labels, *rank.sample);
  }
}

}  // namespace

std::string to_prometheus(std::span<const JobStatus> jobs) {
  Gauges gauges;
  for (const JobStatus& job : jobs) add_job(gauges, job);
  return gauges.to_text();
}

}  // namespace convoke::tool
