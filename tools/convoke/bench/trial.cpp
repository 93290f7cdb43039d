#include "bench/trial.hpp"

#include <chrono>

#include "base/time.hpp"
#include "comm.hpp"

namespace convoke::tool {
namespace {

constexpr uint64_t kFewestCalls = 3;
constexpr std::byte kPoison{0xff};  // no pattern has an element made of it
constexpr size_t kPage = 4096;

}  // namespace

Trial::Trial(convoke_comm* comm, const BenchOptions& options, size_t count, bool in_place)
    : options_(options),
      collective_(find_collective(options.collective)),
      rank_(convoke_comm_rank(comm)),
      ranks_(convoke_comm_size(comm)),
      counts_(ranks_, count) {
  const size_t block = count * convoke_dtype_size(options.dtype);
  const size_t send_bytes = collective_.has(kSendsBlocks) ? block * ranks_ : block;
  const size_t recv_bytes = collective_.has(kReceivesBlocks) ? block * ranks_ : block;
  // In place, the smaller buffer lies at this rank's block of the larger.
  const size_t send_at = in_place && send_bytes < recv_bytes ? block * rank_ : 0;
  const size_t recv_at = !in_place                 ? (send_bytes + kPage - 1) / kPage * kPage
                         : recv_bytes < send_bytes ? block * rank_
                                                   : 0;
  const size_t total = std::max(send_at + send_bytes, recv_at + recv_bytes);
  try {
    memory_.resize(total);
  } catch (const std::exception&) {
    fail(CONVOKE_ERROR_SYSTEM, "cannot allocate {} bytes of buffers: lower -e", total);
  }
  send_ = std::span(memory_).subspan(send_at, send_bytes);
  recv_ = std::span(memory_).subspan(recv_at, recv_bytes);
  if (options.gpu != nullptr) {
    void* buffer = nullptr;
    require(convoke_buffer_allocate(CONVOKE_MEMORY_DEVICE, total, &buffer));
    on_gpu_.reset(static_cast<std::byte*>(buffer));
    on_stream_.flags = CONVOKE_OPTION_STREAM;
    if (options.one_kernel) on_stream_.flags |= CONVOKE_OPTION_ONE_KERNEL;
  }
  std::byte* base = on_gpu_ ? on_gpu_.get() : memory_.data();
  arguments_ = {comm,           base + send_at, base + recv_at, count,
                counts_.data(), options.dtype,  options.op,     options.root};
  if (on_gpu_) arguments_.options = &on_stream_;
}

// The timed calls work on zeros, which no repetition makes overflow. The checked call follows them.
Measurement Trial::measure() {
  time_calls(1);  // opens the connections
  const uint64_t calls =
      options_.iterations > 0 ? options_.iterations : calls_that_fill(options_.seconds);
  const double seconds = time_calls(calls) / static_cast<double>(calls);
  const double bandwidth = static_cast<double>(bytes()) / seconds / 1e9;

  uint64_t wrong = count_wrong();
  uint64_t total = wrong;
  require(
      convoke_allreduce(arguments_.comm, &total, &total, 1, CONVOKE_UINT64, CONVOKE_SUM, nullptr));
  wrong = std::max(wrong, total);  // a faulty sum must not hide this rank's own count
  return {seconds * 1e6, bandwidth, bandwidth * collective_.bus_factor(ranks_), calls, wrong};
}

// The slowest rank's time.
double Trial::time_calls(uint64_t calls) {
  require(convoke_barrier(arguments_.comm, nullptr));
  const Time start = Clock::now();
  for (uint64_t call = 0; call < calls; ++call) require(collective_.call(arguments_));
  await_stream();
  double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  require(convoke_allreduce(arguments_.comm, &seconds, &seconds, 1, CONVOKE_FLOAT64, CONVOKE_MAX,
                            nullptr));
  return std::max(seconds, 1e-9);
}

// A call on a stream tells of its failure only through the communicator.
void Trial::await_stream() const {
  if (!on_gpu_) return;
  options_.gpu->synchronize();
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  require(convoke_comm_outcome(arguments_.comm, &outcome));
  if (outcome.status != CONVOKE_OK) throw Error(outcome.status, outcome.message);
}

// This is also the warm-up.
uint64_t Trial::calls_that_fill(double seconds) {
  for (uint64_t calls = 1;; calls *= 4) {
    const double taken = time_calls(calls);
    if (taken < seconds / 16) continue;
    return std::max(static_cast<uint64_t>(static_cast<double>(calls) * seconds / taken),
                    kFewestCalls);
  }
}

uint64_t Trial::count_wrong() {
  if (collective_.source == Source::nobody) return 0;

  // MAX's pattern suits plain copies, since it leaves no rank's element neutral.
  const Patterns patterns(options_.dtype, collective_.reduces() ? options_.op : CONVOKE_MAX,
                          ranks_);
  std::fill(recv_.begin(), recv_.end(), kPoison);
  patterns.input(rank_).fill(send_);
  if (on_gpu_) options_.gpu->copy(on_gpu_.get(), memory_.data(), memory_.size());
  require(collective_.call(arguments_));
  if (on_gpu_) options_.gpu->copy(memory_.data(), on_gpu_.get(), memory_.size());
  await_stream();
  if (collective_.has(kOnlyRootReceives) && rank_ != options_.root) return 0;

  const int blocks = collective_.has(kReceivesBlocks) ? ranks_ : 1;
  const size_t block_bytes = recv_.size() / blocks;
  const size_t first = collective_.has(kSendsBlocks) ? rank_ * arguments_.count : 0;
  uint64_t wrong = 0;
  for (int block = 0; block < blocks; ++block) {
    const auto result = recv_.subspan(block * block_bytes, block_bytes);
    wrong += expected(patterns, block).count_wrong(result, first);
  }
  return wrong;
}

Pattern Trial::expected(const Patterns& patterns, int block) const {
  switch (collective_.source) {
    case Source::root:
      return patterns.input(options_.root);
    case Source::rank_of_block:
      return patterns.input(block);
    case Source::prefix_reduced:
      return patterns.reduced(0, rank_ + 1);
    default:
      return patterns.reduced(0, ranks_);
  }
}

}  // namespace convoke::tool
