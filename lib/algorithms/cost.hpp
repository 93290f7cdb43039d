// Turns an algorithm's work into time and tiles, on one layout, in integer arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "algorithms/shape.hpp"

namespace convoke {

// Wide enough for the slowest link that a cluster file can state.
using Picoseconds = __int128_t;

// What sets the pace of a long call.
enum class Bottleneck : uint8_t { processor, numa_link, host_link, rack_link };

// A time, as a straight line in the call's bytes.
struct Cost {
  Picoseconds at(uint64_t bytes) const { return fixed + per_kib * bytes / 1024; }

  const Algorithm* algorithm;
  Picoseconds fixed;
  Picoseconds per_kib;
  Bottleneck bottleneck;
  uint64_t most_bytes = UINT64_MAX;  // beyond this, the line is too low to choose by
};

class CostModel {
 public:
  explicit CostModel(const Layout& layout);

  const Shape& shape() const { return shape_; }

  // A call takes the time of the lowest of these lines.
  std::vector<Cost> costs_of(const Algorithm& algorithm) const;
  Cost cost_at(const Algorithm& algorithm, uint64_t bytes) const;

  // The size of the pieces that blocks are cut into: a multiple of 64.
  size_t tile_bytes(const Algorithm& algorithm) const;

  // No algorithm's tile is larger.
  size_t largest_tile_bytes() const { return star_tile_bytes_; }

 private:
  // A kind of link that several ranks share.
  struct SharedLink {
    Bottleneck name;
    int64_t byte;
    int64_t pairs;  // of ranks that the busiest such link lies between
  };

  uint64_t most_bytes(const Algorithm& algorithm, const Work& work) const;
  Cost flat_cost(const Algorithm& algorithm) const;
  std::vector<Cost> shaped_costs(const Algorithm& algorithm) const;
  const Prices& prices_along(const Axis& axis) const;

  Shape shape_;
  Prices inside_numa_node_;
  Prices between_numa_nodes_;
  Prices over_loopback_;
  Prices between_hosts_;
  Prices between_racks_;
  std::vector<SharedLink> shared_links_;
  bool takes_turns_;         // the ranks crowd one host, and share its memory
  size_t ideal_tile_bytes_;  // for an algorithm that needs little scratch
  size_t star_tile_bytes_;   // at least as large
};

}  // namespace convoke
