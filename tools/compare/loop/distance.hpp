// How far apart the two cores of a job are, measured with no help from the contestant.
//
// A hypervisor may move a virtual CPU whenever it wakes. Between cores that share no cache, a line
// takes several times as long, so times are comparable only if taken at one distance.
#pragma once

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <thread>

#include "library.hpp"
#include "shared_file.hpp"

// Every rank makes every call, and gets the same answer.
class Distance {
 public:
  explicit Distance(library::Place place) : rank_(place.rank) {
    const SharedFile file("-counter", sizeof *counter_);
    counter_ = static_cast<std::atomic<uint64_t>*>(file.memory());
    library::agreed_max(0);
  }

  // The time for a cache line to pass one way. It is the quickest of a few ping-pong rounds, which
  // leaves out interruptions. NaN while all ranks are on one core.
  double nanoseconds() {
    const int cpu = sched_getcpu();
    const int side = cpu == library::agreed_max(cpu) ? 1 : 0;
    std::array<double, 2> players{-1, -1};
    players[side] = rank_;
    library::allreduce_max(players);
    if (players[0] < 0) return std::nan("");

    double quickest = INFINITY;
    for (int count = 0; count < kRallies; ++count, strokes_ += kStrokes) {
      quickest = std::min(quickest, players[side] == rank_ ? time_round_trips(side) : 0);
    }
    return library::agreed_max(quickest);
  }

  static void let_hypervisor_move_cores() {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

 private:
  static constexpr int kRallies = 3;
  static constexpr int kStrokes = 32;
  static constexpr int kSpinsBetweenYields = 100'000;

  double time_round_trips(int side) {
    const auto start = std::chrono::steady_clock::now();
    for (uint64_t turn = strokes_ + side; turn < strokes_ + kStrokes; turn += 2) {
      for (int spins = 1; counter_->load(std::memory_order_acquire) != turn; ++spins) {
        if (spins % kSpinsBetweenYields == 0) sched_yield();
      }
      counter_->store(turn + 1, std::memory_order_release);
    }
    const auto time = std::chrono::steady_clock::now() - start;
    return std::chrono::duration<double, std::nano>(time).count() / kStrokes;
  }

  std::atomic<uint64_t>* counter_ = nullptr;
  uint64_t strokes_ = 0;
  int rank_;
};
