// Each operation's buffers, its call and its check. All use float32.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "library.hpp"

namespace workloads {

inline constexpr size_t kPeriod = 1021;  // a prime, so a misplaced block does not line up

struct Setting {
  library::Place place;
  std::span<float> send;  // each as large as the size that is measured
  std::span<float> recv;
};

// Visits each element with its index modulo kPeriod, in loops that the compiler can vectorise.
void for_each(std::span<float> values, auto visit) {
  for (size_t at = 0; at < values.size(); at += kPeriod) {
    const int length = static_cast<int>(std::min(kPeriod, values.size() - at));
    for (int i = 0; i < length; ++i) visit(values[at + i], static_cast<float>(i));
  }
}

// In place. Each call multiplies the values by the number of ranks, so they start near the bottom
// of the normal range and are refilled before they reach the top. The last values then depend on
// every call having been right.
class Allreduce {
 public:
  explicit Allreduce(const Setting& setting) : place_(setting.place), values_(setting.send) {}

  int most_calls() const { return static_cast<int>(kDoublings / std::log2(place_.size)); }

  void fill() {
    const auto first = static_cast<float>(1 + place_.rank);
    for_each(values_, [&](float& value, float i) { value = (first + i) * kUnit; });
  }

  void call() { library::allreduce_sum(values_); }

  size_t count_wrong(int calls) {
    const auto scale = static_cast<float>(kUnit * std::pow(place_.size, calls));
    const float first_mean = 1 + static_cast<float>(place_.size - 1) / 2;
    size_t wrong = 0;
    for_each(values_, [&](float value, float i) {
      const float expected = (first_mean + i) * scale;
      wrong += !(std::abs(value - expected) <= expected * kTolerance);
    });
    return wrong;
  }

 private:
  static constexpr float kUnit = 0x1p-120F;
  static constexpr int kDoublings = 230;
  static constexpr float kTolerance = 1e-4F;  // above the rounding, below the step between values

  library::Place place_;
  std::span<float> values_;
};

// The out-of-place operations. Each block's values encode its source and its destination.
class Blockwise {
 public:
  explicit Blockwise(const Setting& setting)
      : rank_(setting.place.rank),
        size_(setting.place.size),
        block_(std::max<size_t>(setting.send.size() / size_, 1)),
        send_(setting.send.data(), block_ * size_),
        recv_(setting.recv.data(), block_ * size_) {}

  static int most_calls() { return 1000; }

  void fill() {
    for (int to = 0; to < size_; ++to) {
      for_each(block(send_, to), [&](float& value, float i) { value = label(rank_, to) + i; });
    }
    std::ranges::fill(recv_, -1.0F);
  }

 protected:
  float label(int from, int to) const { return static_cast<float>((from * size_ + to) * kPeriod); }
  std::span<float> block(std::span<float> all, int index) const {
    return all.subspan(index * block_, block_);
  }

  size_t count_wrong_in(int index, float first, float step = 1) const {
    size_t wrong = 0;
    for_each(block(recv_, index),
             [&](float value, float i) { wrong += value != first + step * i; });
    return wrong;
  }

  size_t count_wrong_from_each(int to) const {
    size_t wrong = 0;
    for (int from = 0; from < size_; ++from) wrong += count_wrong_in(from, label(from, to));
    return wrong;
  }

  int rank_;
  int size_;
  size_t block_;
  std::span<float> send_;
  std::span<float> recv_;
};

struct ReduceScatter : Blockwise {
  using Blockwise::Blockwise;

  void call() { library::reduce_scatter_sum(send_, block(recv_, 0)); }

  size_t count_wrong(int /*calls*/) const {
    float first = 0;
    for (int from = 0; from < size_; ++from) first += label(from, rank_);
    return count_wrong_in(0, first, static_cast<float>(size_));
  }
};

struct Allgather : Blockwise {
  using Blockwise::Blockwise;

  void call() { library::allgather(block(send_, 0), recv_); }
  size_t count_wrong(int /*calls*/) const { return count_wrong_from_each(0); }
};

struct Alltoall : Blockwise {
  using Blockwise::Blockwise;

  void call() { library::alltoall(send_, recv_); }
  size_t count_wrong(int /*calls*/) const { return count_wrong_from_each(rank_); }
};

// The root rotates, so that it cannot run ahead. Each root adds one to the first value, which thus
// counts the calls that were right.
class Broadcast {
 public:
  explicit Broadcast(const Setting& setting) : place_(setting.place), values_(setting.send) {}

  static int most_calls() { return 1000; }

  void fill() {
    root_ = 0;
    for_each(values_, [&](float& value, float i) { value = place_.rank == 0 ? i : -1; });
  }

  void call() {
    if (root_ == place_.rank) ++values_[0];
    library::broadcast(values_, root_);
    if (++root_ == place_.size) root_ = 0;
  }

  size_t count_wrong(int calls) {
    values_[0] -= static_cast<float>(calls);
    size_t wrong = 0;
    for_each(values_, [&](float value, float i) { wrong += value != i; });
    return wrong;
  }

 private:
  library::Place place_;
  std::span<float> values_;
  int root_ = 0;
};

// Goes round several sets of buffers, so that no call repeats the arguments of a recent one.
template <class Workload>
class InTurn {
 public:
  explicit InTurn(std::span<const Setting> settings) : each_(settings.begin(), settings.end()) {}

  int most_calls() const { return each_[0].most_calls(); }

  void fill() {
    for (Workload& workload : each_) workload.fill();
    next_ = 0;
  }

  void call() {
    each_[next_].call();
    if (++next_ == each_.size()) next_ = 0;
  }

  size_t count_wrong(int calls) {
    const int count = static_cast<int>(each_.size());
    size_t wrong = 0;
    for (int i = 0; i < std::min(calls, count); ++i) {
      wrong += each_[i].count_wrong((calls - i + count - 1) / count);
    }
    return wrong;
  }

 private:
  std::vector<Workload> each_;
  size_t next_ = 0;
};

void with_collective(std::string_view operation, const Setting& setting, auto use) {
  if (operation == "allreduce") return use(Allreduce(setting));
  if (operation == "reduce_scatter") return use(ReduceScatter(setting));
  if (operation == "allgather") return use(Allgather(setting));
  if (operation == "alltoall") return use(Alltoall(setting));
  if (operation == "broadcast") return use(Broadcast(setting));
  throw std::runtime_error("there is no operation " + std::string(operation));
}

}  // namespace workloads
