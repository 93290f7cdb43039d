// How far apart two ranks' cores are, measured with no help from the contestant.
//
// A hypervisor may move a virtual CPU whenever it wakes. Between cores that share no cache, a line
// takes several times as long, so times are comparable only if taken at one distance.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>

#include "library.hpp"

// Both of the two ranks make every call, and get the same answer.
class Distance {
 public:
  explicit Distance(library::Place place) : turn_(place.rank) {
    if (place.size != 2) throw std::runtime_error("a distance is between 2 ranks");
    const std::string name = "/" + std::filesystem::current_path().filename().string() + "-ball";
    const int file = shm_open(name.c_str(), O_CREAT | O_RDWR, 0600);
    void* memory = ftruncate(file, sizeof *ball_) == 0
                       ? mmap(nullptr, sizeof *ball_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED) throw std::runtime_error("cannot share " + name);
    close(file);
    ball_ = static_cast<std::atomic<uint64_t>*>(memory);
    library::agreed_max(0);
    shm_unlink(name.c_str());
  }

  // For a cache line to pass one way. The quickest of a few rallies leaves out interruptions.
  double nanoseconds() { return library::agreed_max(std::min({rally(), rally(), rally()})); }

  static void invite_a_move() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

 private:
  double rally() {
    constexpr int kStrokes = 16;
    const auto start = std::chrono::steady_clock::now();
    for (int stroke = 0; stroke < kStrokes; ++stroke, turn_ += 2) {
      while (ball_->load(std::memory_order_acquire) != turn_) continue;
      ball_->store(turn_ + 1, std::memory_order_release);
    }
    const auto time = std::chrono::steady_clock::now() - start;
    return std::chrono::duration<double, std::nano>(time).count() / (2 * kStrokes);
  }

  std::atomic<uint64_t>* ball_ = nullptr;
  uint64_t turn_;
};
