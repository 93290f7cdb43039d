// The one timing loop that every contestant runs.
//
//   PROGRAM SECONDS_PER_SIZE BYTES...
//
// Rank 0 prints a line for each size: "result BYTES MICROSECONDS CALLS WRONG_ELEMENTS".
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string>

#include "library.hpp"

namespace {

// All ranks share one host, and so this clock.
double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// float32 sum allreduce, in place. Each call multiplies the values by the number of ranks, so they
// start near the bottom of the normal range and are refilled before they reach the top. The last
// values then depend on every call having been right.
class Allreduce {
 public:
  Allreduce(library::Place place, size_t bytes)
      : place_(place),
        memory_(static_cast<float*>(std::malloc(bytes)), std::free),
        values_(memory_.get(), bytes / sizeof(float)) {
    if (!memory_) throw std::bad_alloc();
  }

  int most_calls() const { return static_cast<int>(kDoublings / std::log2(place_.size)); }

  void fill() {
    for_each_period([&](std::span<float> period) {
      for (int i = 0; i < std::ssize(period); ++i) {
        period[i] = static_cast<float>(1 + i + place_.rank) * kUnit;
      }
    });
  }

  void call() { library::allreduce_sum(values_); }

  size_t count_wrong(int calls) {
    const auto scale = static_cast<float>(kUnit * std::pow(place_.size, calls));
    const float first_mean = 1 + static_cast<float>(place_.size - 1) / 2;
    size_t wrong = 0;
    for_each_period([&](std::span<float> period) {
      for (int i = 0; i < std::ssize(period); ++i) {
        const float expected = (first_mean + static_cast<float>(i)) * scale;
        wrong += !(std::abs(period[i] - expected) <= expected * kTolerance);
      }
    });
    return wrong;
  }

 private:
  static constexpr float kUnit = 0x1p-120F;
  static constexpr int kDoublings = 230;
  static constexpr size_t kPeriod = 1021;     // a prime, so a misplaced block does not line up
  static constexpr float kTolerance = 1e-4F;  // above the rounding, below the step between values

  void for_each_period(auto visit) {
    for (size_t at = 0; at < values_.size(); at += kPeriod) {
      visit(values_.subspan(at, std::min(kPeriod, values_.size() - at)));
    }
  }

  library::Place place_;
  std::unique_ptr<float, decltype(&std::free)> memory_;
  std::span<float> values_;
};

struct Tally {
  double seconds = 0;
  int calls = 0;
  size_t wrong = 0;  // on this rank

  double per_call() const { return seconds / calls; }
};

// Also a barrier.
double agreed_max(double value) {
  library::allreduce_max({&value, 1});
  return value;
}

// Times back-to-back calls, from the first rank's start to the last rank's end. No rank fills or
// checks while another is being timed. Returns that end.
double run_batch(auto& collective, int calls, Tally& tally) {
  collective.fill();
  agreed_max(0);
  const double start = now();
  for (int i = 0; i < calls; ++i) collective.call();
  std::array<double, 2> bounds{-start, now()};
  library::allreduce_max(bounds);
  tally.seconds += bounds[0] + bounds[1];
  tally.calls += calls;
  tally.wrong += collective.count_wrong(calls);
  return bounds[1];
}

// Runs batches for about `seconds`, but at least one. Every rank takes the same decisions.
Tally run_for(auto& collective, double seconds, int least_calls, double guess_per_call) {
  const double deadline = agreed_max(now()) + seconds;
  Tally tally;
  for (double per_call = guess_per_call;; per_call = tally.per_call()) {
    const double calls =
        std::clamp<double>(seconds / 2 / per_call, least_calls, collective.most_calls());
    if (run_batch(collective, static_cast<int>(calls), tally) >= deadline) return tally;
  }
}

void measure(auto collective, library::Place place, size_t bytes, double seconds) {
  const Tally warm_up = run_for(collective, seconds / 4, 1, seconds);
  const Tally timed = run_for(collective, seconds, 3, warm_up.per_call());
  const double wrong = agreed_max(static_cast<double>(warm_up.wrong + timed.wrong));
  if (place.rank != 0) return;
  std::printf("result %zu %.4f %d %.0f\n", bytes, timed.per_call() * 1e6, timed.calls, wrong);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  const library::Place place = library::start();
  if (argc < 3 || place.size < 2) {
    std::fprintf(stderr, "usage, on 2 ranks or more: %s SECONDS_PER_SIZE BYTES...\n", argv[0]);
    return EXIT_FAILURE;
  }
  for (int i = 2; i < argc; ++i) {
    const size_t bytes = std::stoull(argv[i]);
    measure(Allreduce(place, bytes), place, bytes, std::stod(argv[1]));
  }
  library::stop();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
