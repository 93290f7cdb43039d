// latency RANKS CALLS [LIBNCCL]: times an allreduce on streams, beside that NCCL if one is named.
//
// The ranks are threads that share the first GPU, since processes would take turns on it. NCCL
// allows that only with NCCL_MULTI_RANK_GPU_ENABLE=1. Each figure is the median of seven runs of
// CALLS calls.
#include <dlfcn.h>

#include <barrier>
#include <cstdio>
#include <deque>
#include <optional>

#include "support.hpp"

namespace convoke::test {
namespace {

constexpr size_t kSizes[] = {8, 8 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20};
constexpr int kRuns = 7;

class Nccl {
 public:
  explicit Nccl(const char* path) : library_(dlopen(path, RTLD_NOW)) {
    expect(library_ != nullptr, "NCCL does not load");
    call("ncclGetUniqueId", &id_);
  }

  void* join(int rank, int size) const {
    void* comm = nullptr;
    call("ncclCommInitRank", &comm, size, id_, rank);
    return comm;
  }

  void sum(void* comm, void* data, size_t count, CUstream stream) const {
    constexpr int kFloat32 = 7;
    constexpr int kSum = 0;
    static const auto allreduce =
        find<void*, void*, size_t, int, int, void*, CUstream>("ncclAllReduce");
    expect(allreduce(data, data, count, kFloat32, kSum, comm, stream) == 0, "NCCL failed");
  }

 private:
  template <class... Arguments>
  int (*find(const char* name) const)(Arguments...) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    expect(find<Arguments...>(name)(arguments...) == 0, std::string(name) + " failed");
  }

  void* library_;
  struct {
    char bytes[128];
  } id_ = {};
};

class Timer {
 public:
  Timer(int ranks, int calls) : together_(ranks), calls_(calls) {}

  // Microseconds for each call, launched one by one and then from a graph.
  double eager(const Stream& stream, const std::function<void()>& call) {
    return median(stream, [&] { repeat(call); });
  }

  double replayed(const Stream& stream, const std::function<void()>& call) {
    const Graph graph(
        stream, [&] { repeat(call); }, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    return median(stream, [&] { graph.launch(stream); });
  }

 private:
  void repeat(const std::function<void()>& call) const {
    for (int i = 0; i < calls_; ++i) call();
  }

  double median(const Stream& stream, const std::function<void()>& enqueue) {
    using namespace std::chrono;
    std::vector<double> times;
    for (int run = 0; run < kRuns; ++run) {
      together_.arrive_and_wait();
      const auto start = steady_clock::now();
      enqueue();
      ok(cuStreamSynchronize(stream));
      together_.arrive_and_wait();
      times.push_back(duration<double, std::micro>(steady_clock::now() - start).count() / calls_);
    }
    std::ranges::sort(times);
    return times[kRuns / 2];
  }

  std::barrier<> together_;
  int calls_;
};

void measure(int size, int calls, const Nccl* nccl) {
  Ranks ranks(size);
  Timer timer(size, calls);
  const Numbers zeros(std::end(kSizes)[-1] / 4);
  std::deque<Memory> buffers;
  for (int rank = 0; rank < size; ++rank) buffers.emplace_back(zeros);
  std::printf("%d ranks on one GPU, microseconds a call\n%10s %10s %10s %10s %10s %10s\n", size,
              "bytes", "by host", "one kernel", "graph", "NCCL", "NCCL graph");
  in_threads(size, [&](int rank) {
    use_gpu();
    const Stream stream;
    void* data = buffers[rank].data();
    void* peer = nccl != nullptr ? nccl->join(rank, size) : nullptr;
    for (const size_t bytes : kSizes) {
      if (bytes > size_t{64} << 10 && calls < kRuns) break;  // a trial run
      const auto with = [&](uint32_t flags) {
        return [&, options = stream.options(CONVOKE_OPTION_STREAM | flags)] {
          ok(convoke_allreduce(ranks[rank], data, data, bytes / 4, CONVOKE_FLOAT32, CONVOKE_SUM,
                               &options));
        };
      };
      std::vector<double> times = {timer.eager(stream, with(0)),
                                   timer.eager(stream, with(CONVOKE_OPTION_ONE_KERNEL)),
                                   timer.replayed(stream, with(0))};
      ok(result_of(ranks[rank]));
      if (nccl != nullptr) {
        const auto by_nccl = [&] { nccl->sum(peer, data, bytes / 4, stream); };
        times.push_back(timer.eager(stream, by_nccl));
        times.push_back(timer.replayed(stream, by_nccl));
      }
      if (rank != 0) continue;
      std::printf("%10zu", bytes);
      for (const double time : times) std::printf(" %10.1f", time);
      std::printf("\n");
      std::fflush(stdout);
    }
  });
}

}  // namespace
}  // namespace convoke::test

int main(int argc, char** argv) try {
  using namespace convoke::test;
  expect(argc > 2, "usage: latency RANKS CALLS [LIBNCCL]");
  use_gpu();
  const std::optional<Nccl> nccl = argc > 3 ? std::optional(Nccl(argv[3])) : std::nullopt;
  measure(std::stoi(argv[1]), std::stoi(argv[2]), nccl ? &*nccl : nullptr);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
