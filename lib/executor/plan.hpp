#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "algorithms/schedule.hpp"

namespace convoke {

// A schedule, and what running it takes. It serves every count.
struct Plan {
  // A scratch block's tiles take turns in these slots.
  struct Slots {
    size_t first = 0;
    size_t count = 0;
  };

  Plan(Schedule steps, std::string_view algorithm, size_t tile_bytes);

  uint64_t serial;  // from 1; no other plan in the process has it
  Schedule schedule;
  uint64_t algorithm_hash;
  size_t tile_bytes;
  std::vector<Slots> slots_of_scratch;
  size_t scratch_slots = 0;
  size_t most_sources = 0;  // of one step
  size_t all_sources = 0;
  std::vector<int> peers;
};

class PlanCache {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    const Algorithm* algorithm = nullptr;
    int root = 0;
    bool scaled = false;
  };

  using TileRule = std::function<size_t(const Algorithm&)>;

  PlanCache(int rank, int size, TileRule tile_bytes, const Shape* shape = nullptr)
      : rank_(rank), size_(size), shape_(shape), tile_bytes_(std::move(tile_bytes)) {}

  // The plan lasts until the next look-up.
  const Plan& find(const Key& key) {
    if (key != last_key_) look_up(key);
    return *last_plan_;
  }

 private:
  void look_up(const Key& key);

  int rank_;
  int size_;
  const Shape* shape_;
  TileRule tile_bytes_;
  std::map<Key, Plan> plans_;
  Key last_key_;
  const Plan* last_plan_ = nullptr;
};

}  // namespace convoke
