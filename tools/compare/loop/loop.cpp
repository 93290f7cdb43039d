// The one timing loop that every contestant runs.
//
//   PROGRAM SECONDS_PER_SIZE BYTES...
//
// LOOP_OPERATION names the collective (default: allreduce), and BYTES count its larger buffer. That
// is from the heap, unless LOOP_ALLOCATED asks for the contestant's own memory.
// LOOP_FRAMEWORK gives each call other buffers than the last, and gives Convoke a deadline too.
// LOOP_DISTANCE, as in "0 70", bounds the nanoseconds between the two cores (distance.hpp).
// Rank 0 prints a line for each size: "result BYTES MICROSECONDS CALLS WRONG_ELEMENTS".
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "clock.hpp"
#include "distance.hpp"
#include "library.hpp"
#include "workloads.hpp"

namespace {

using library::agreed_max;

constexpr double kPatience = 20;  // seconds, for the cores to be at the right distance
constexpr size_t kBytesInTurn = size_t{32} << 20;  // more would only take longer to fill

struct Tally {
  double seconds = 0;
  int calls = 0;
  size_t wrong = 0;  // on this rank

  double per_call() const { return seconds / calls; }
};

// Says whether the cores are at the distance that LOOP_DISTANCE asks for, if any. Only the times
// taken then are kept.
class Window {
 public:
  explicit Window(library::Place place) {
    const char* bounds = std::getenv("LOOP_DISTANCE");
    if (bounds == nullptr) return;
    if (std::sscanf(bounds, "%lf %lf", &least_, &most_) != 2) {
      throw std::runtime_error("LOOP_DISTANCE is not two numbers");
    }
    distance_.emplace(place);
  }

  bool is_open() {
    if (!distance_) return true;
    const double nanoseconds = distance_->nanoseconds();
    return least_ <= nanoseconds && nanoseconds <= most_;
  }

  // Returns the seconds that this took.
  double wait_until_open(double give_up_at) {
    if (!distance_) return 0;
    const double start = now();
    for (; now() < give_up_at; Distance::let_hypervisor_move_cores()) {
      if (is_open()) return agreed_max(now() - start);
    }
    throw std::runtime_error("the cores would not stay at that distance; try --cores any");
  }

 private:
  std::optional<Distance> distance_;
  double least_ = 0;
  double most_ = 0;
};

// Times back-to-back calls, from the first rank's start to the last rank's end. No rank fills or
// checks while another is being timed. Returns that end.
double run_batch(auto& collective, int calls, Window& window, Tally& tally) {
  collective.fill();
  agreed_max(0);
  const double start = now();
  for (int i = 0; i < calls; ++i) collective.call();
  std::array<double, 2> bounds{-start, now()};
  library::allreduce_max(bounds);
  if (window.is_open()) {
    tally.seconds += bounds[0] + bounds[1];
    tally.calls += calls;
  }
  tally.wrong += collective.count_wrong(calls);
  return bounds[1];
}

// Runs batches for about `seconds`, but at least one. Every rank takes the same decisions.
Tally run_for(auto& collective, double seconds, int least_calls, double per_call, Window& window) {
  double deadline = agreed_max(now()) + seconds;
  const double give_up_at = deadline + kPatience;
  for (Tally tally;;) {
    deadline += window.wait_until_open(give_up_at);
    const double calls =
        std::clamp<double>(seconds / 2 / per_call, least_calls, collective.most_calls());
    const double end = run_batch(collective, static_cast<int>(calls), window, tally);
    if (tally.calls == 0) continue;
    if (end >= deadline) return tally;
    per_call = tally.per_call();
  }
}

void measure(auto collective, library::Place place, size_t bytes, double seconds, Window& window) {
  const Tally warm_up = run_for(collective, seconds / 4, 1, seconds, window);
  const Tally timed = run_for(collective, seconds, 3, warm_up.per_call(), window);
  const double wrong = agreed_max(static_cast<double>(warm_up.wrong + timed.wrong));
  if (place.rank != 0) return;
  std::printf("result %zu %.4f %d %.0f\n", bytes, timed.per_call() * 1e6, timed.calls, wrong);
  std::fflush(stdout);
}

// Aligned as PyTorch's tensors are. Two blocks from malloc often lie 16 bytes apart within their
// pages, where Zen 3 runs glibc's memcpy 17 times slower. Its pages are left untouched.
class Buffer {
 public:
  explicit Buffer(size_t count)
      : memory_(static_cast<float*>(operator new(count * sizeof(float), kAlignment))) {}
  float* data() const { return memory_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(float* memory) const { operator delete(memory, kAlignment); }
  };
  std::unique_ptr<float, Free> memory_;
};

size_t buffers_in_turn(size_t bytes) {
  return library::acts_as_framework() ? std::clamp<size_t>(kBytesInTurn / bytes, 2, 16) : 1;
}

void measure_size(library::Place place, size_t count, float* allocated, double seconds,
                  Window& window) {
  const size_t bytes = count * sizeof(float);
  const size_t room = std::max<size_t>(count, place.size);  // a block is never empty
  std::vector<Buffer> buffers;
  std::vector<workloads::Setting> settings;
  while (settings.size() < buffers_in_turn(bytes)) {
    float* send = allocated != nullptr ? allocated : buffers.emplace_back(room).data();
    settings.push_back({place, {send, count}, {buffers.emplace_back(room).data(), count}});
  }
  const char* operation = std::getenv("LOOP_OPERATION");
  const auto run = [&]<class Workload>(Workload workload) {
    if (settings.size() == 1) return measure(workload, place, bytes, seconds, window);
    measure(workloads::InTurn<Workload>(settings), place, bytes, seconds, window);
  };
  workloads::with_collective(operation != nullptr ? operation : "allreduce", settings[0], run);
}

}  // namespace

int main(int argc, char** argv) try {
  const library::Place place = library::start();
  if (argc < 3 || place.size < 2) {
    std::fprintf(stderr, "usage, on 2 ranks or more: %s SECONDS_PER_SIZE BYTES...\n", argv[0]);
    return EXIT_FAILURE;
  }
  std::vector<size_t> counts;
  for (int i = 2; i < argc; ++i) counts.push_back(std::stoull(argv[i]) / sizeof(float));
  float* allocated = std::getenv("LOOP_ALLOCATED") != nullptr
                         ? library::allocate(std::ranges::max(counts))
                         : nullptr;
  Window window(place);
  for (const size_t count : counts)
    measure_size(place, count, allocated, std::stod(argv[1]), window);
  library::stop();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
