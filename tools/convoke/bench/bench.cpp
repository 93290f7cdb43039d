#include "bench/bench.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/types.hpp"
#include "bench/table.hpp"
#include "bench/trial.hpp"
#include "comm.hpp"
#include "json.hpp"
#include "print.hpp"
#include "reduce/kernels.hpp"

namespace convoke::tool {
namespace {

// Sizes are rounded down to whole blocks, but not to nothing.
std::vector<size_t> counts_to_time(const BenchOptions& options, int ranks) {
  const Collective& collective = find_collective(options.collective);
  if (collective.source == Source::nobody) return {0};

  const bool has_blocks = collective.has(kSendsBlocks) || collective.has(kReceivesBlocks);
  const size_t unit = convoke_dtype_size(options.dtype) * (has_blocks ? ranks : 1);
  std::vector<size_t> counts;
  for (size_t bytes = options.first_bytes; bytes <= options.last_bytes;) {
    const size_t count = bytes == 0 ? 0 : std::max<size_t>(bytes / unit, 1);
    if (counts.empty() || count != counts.back()) counts.push_back(count);
    const double next = static_cast<double>(bytes) * options.factor;
    if (next > static_cast<double>(options.last_bytes)) break;
    bytes = std::max(static_cast<size_t>(next), bytes + 1);
  }
  return counts;
}

convoke_peer_info peer_info(convoke_comm* comm, int rank) {
  convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
  require(convoke_comm_peer_info(comm, rank, &peer));
  return peer;
}

int count_hosts(convoke_comm* comm) {
  int hosts = 0;
  for (int rank = 0; rank < convoke_comm_size(comm); ++rank) {
    hosts = std::max(hosts, peer_info(comm, rank).host + 1);
  }
  return hosts;
}

int place_on_host(convoke_comm* comm) {
  const int self = convoke_comm_rank(comm);
  int place = 0;
  for (int rank = 0; rank < self; ++rank) {
    if (peer_info(comm, rank).host == peer_info(comm, self).host) ++place;
  }
  return place;
}

// Each pair is counted by its higher rank.
void count_pairs(convoke_comm* comm, BenchReport& report) {
  const int self = convoke_comm_rank(comm);
  const int host = peer_info(comm, self).host;
  for (int rank = 0; rank < self; ++rank) {
    const convoke_peer_info peer = peer_info(comm, rank);
    if (peer.host != host && peer.transport != CONVOKE_TRANSPORT_NONE) ++report.pairs_between_hosts;
    if ((peer.flags & CONVOKE_PEER_ENCRYPTED) != 0) ++report.encrypted_pairs;
  }
  for (uint64_t* count : {&report.pairs_between_hosts, &report.encrypted_pairs}) {
    require(convoke_allreduce(comm, count, count, 1, CONVOKE_UINT64, CONVOKE_SUM, nullptr));
  }
}

std::vector<std::string> transports_used(convoke_comm* comm) {
  std::vector<std::string> names;
  for (size_t transport = CONVOKE_TRANSPORT_SHM; transport < kTransportNames.size(); ++transport) {
    uint64_t bytes = 0;
    require(convoke_comm_counter(comm, CONVOKE_COUNTER_BYTES_SENT, CONVOKE_ALL_PEERS,
                                 static_cast<convoke_transport>(transport), &bytes));
    require(convoke_allreduce(comm, &bytes, &bytes, 1, CONVOKE_UINT64, CONVOKE_MAX, nullptr));
    if (bytes > 0) names.emplace_back(kTransportNames[transport]);
  }
  return names;
}

BenchReport start_report(convoke_comm* comm, const BenchOptions& options) {
  BenchReport report{.collective = options.collective,
                     .type = std::string(type_info(options.dtype).name),
                     .memory = std::string(options.gpu != nullptr ? options.gpu->name() : "host"),
                     .ranks = convoke_comm_size(comm),
                     .hosts = count_hosts(comm)};
  const Collective& collective = find_collective(options.collective);
  if (collective.reduces()) report.op = kOperatorNames[options.op];
  if (collective.is_rooted()) report.root = options.root;
  return report;
}

BenchRow measure_row(convoke_comm* comm, const BenchOptions& options, size_t count) {
  const Collective& collective = find_collective(options.collective);
  BenchRow row{.count = count};
  for (const bool in_place : {false, true}) {
    if (collective.has(in_place ? kNeverInPlace : kOnlyInPlace)) continue;
    Trial trial(comm, options, count, in_place);
    row.bytes = trial.bytes();
    (in_place ? row.in_place : row.out_of_place) = trial.measure();
  }
  return row;
}

// A line on the terminal, for as long as this lives.
class Progress {
 public:
  Progress(bool wanted, size_t step, size_t steps)
      : shown_(wanted && ::isatty(STDERR_FILENO) != 0) {
    if (shown_) std::fprintf(stderr, "timing size %zu of %zu\r", step + 1, steps);
  }
  Progress(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::fputs("\033[K", stderr);
  }

 private:
  bool shown_;
};

}  // namespace

void check(const BenchOptions& options) {
  if (options.first_bytes > options.last_bytes) {
    refuse("-b ({} bytes) is above -e ({} bytes)", options.first_bytes, options.last_bytes);
  }
  if (find_collective(options.collective).reduces() &&
      find_reduce_kernel(options.dtype, options.op) == nullptr) {
    refuse("{} has no {} operator", type_info(options.dtype).name, kOperatorNames[options.op]);
  }
  if (options.one_kernel && options.gpu == nullptr) refuse("--one-kernel needs --memory on a GPU");
  if (!(options.factor > 1)) refuse("-f must be above 1, not {}", options.factor);
  if (!(options.seconds > 0 && options.seconds <= 3600)) {
    refuse("--seconds must be above 0 and at most 3600, not {}", options.seconds);
  }
}

int bench(const BenchOptions& options) {
  const int gpus = options.gpu != nullptr ? options.gpu->start() : 0;
  const Comm comm = create_comm(nullptr);
  if (gpus > 0) options.gpu->make_current(place_on_host(comm.get()) % gpus);
  const bool is_reporter = convoke_comm_rank(comm.get()) == 0;
  const bool prints_table = is_reporter && !options.json;

  BenchReport report = start_report(comm.get(), options);
  const std::vector<size_t> counts = counts_to_time(options, report.ranks);
  if (prints_table) print(table_header(report));
  for (size_t step = 0; step < counts.size(); ++step) {
    {
      const Progress progress(is_reporter, step, counts.size());
      report.rows.push_back(measure_row(comm.get(), options, counts[step]));
    }
    const BenchRow& row = report.rows.back();
    for (const auto& result : {row.out_of_place, row.in_place}) {
      if (result) report.wrong += result->wrong;
    }
    if (prints_table) print(table_row(report, row));
  }
  report.transports = transports_used(comm.get());
  count_pairs(comm.get(), report);

  if (is_reporter) print(options.json ? to_json(report) : table_footer(report));
  return report.wrong == 0 ? 0 : 1;
}

}  // namespace convoke::tool
