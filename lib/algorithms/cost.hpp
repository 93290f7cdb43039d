// The cost model: predicts an algorithm's time on one layout, and sizes its window. It uses only
// integer arithmetic, so that every rank gets the same answer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "algorithms/shape.hpp"
#include "algorithms/tile_sizes.hpp"
#include "base/time.hpp"

namespace convoke {

// Wide enough for the slowest link that a cluster file can state.
using Picoseconds = __int128_t;

// The resource that limits a long call's speed.
enum class Bottleneck : uint8_t { processor, numa_link, host_link, rack_link, site_link };

// A call's time, as a linear function of its bytes.
struct Cost {
  Picoseconds at(uint64_t bytes) const { return fixed + per_kib * bytes / 1024; }

  const Algorithm* algorithm;
  Picoseconds fixed;
  Picoseconds per_kib;
  Bottleneck bottleneck;
  int64_t blocks;                    // how many blocks the call's bytes are divided into
  uint64_t most_bytes = UINT64_MAX;  // larger calls are slower than this predicts
};

class CostModel {
 public:
  explicit CostModel(const Layout& layout);

  const Shape& shape() const { return shape_; }

  // A call's predicted time is the least that any of these gives for its size.
  std::vector<Cost> costs_of(const Algorithm& algorithm) const;
  Cost cost_at(const Algorithm& algorithm, uint64_t bytes) const;

  // The window holds what the call moves in one round trip: the one given, or the cluster file's if
  // that is longer. A tiling changes no result, so it may depend on a measurement, which the choice
  // of algorithm must not.
  Tiling tiling(const Algorithm& algorithm, Duration round_trip = {}) const;

  // No message of any algorithm is larger.
  size_t message_bytes() const { return sizes_.message_bytes(); }

 private:
  // A kind of link that several ranks share.
  struct SharedLink {
    Bottleneck name;
    int64_t byte;
    int64_t pairs;  // how many pairs of ranks the busiest such link separates
  };

  Footprint footprint_of(const Algorithm& algorithm) const;
  Cost flat_cost(const Algorithm& algorithm) const;
  std::vector<Cost> shaped_costs(const Algorithm& algorithm) const;
  Picoseconds processor_time(const Work& work, const Prices& prices, size_t tile_bytes) const;
  const Prices& prices_along(const Axis& axis) const;

  Shape shape_;
  TileSizes sizes_;
  Prices inside_numa_node_;
  Prices between_numa_nodes_;
  Prices over_loopback_;
  Prices between_hosts_;
  Prices between_racks_;
  Prices between_sites_;
  std::vector<SharedLink> shared_links_;
  int64_t nic_byte_ = 0;  // a byte's price at the NICs' speed; 0 unless the link's is a guess
  bool takes_turns_;      // the ranks share one oversubscribed host and its memory
};

}  // namespace convoke
