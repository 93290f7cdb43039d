// Turns an algorithm's work into time and a window, on one layout, in integer arithmetic.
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

// What sets the pace of a long call.
enum class Bottleneck : uint8_t { processor, numa_link, host_link, rack_link, site_link };

// A time, as a straight line in the call's bytes.
struct Cost {
  Picoseconds at(uint64_t bytes) const { return fixed + per_kib * bytes / 1024; }

  const Algorithm* algorithm;
  Picoseconds fixed;
  Picoseconds per_kib;
  Bottleneck bottleneck;
  int64_t blocks;                    // that the call's bytes are spread over
  uint64_t most_bytes = UINT64_MAX;  // beyond this, the line is too low to choose by
};

class CostModel {
 public:
  explicit CostModel(const Layout& layout);

  const Shape& shape() const { return shape_; }

  // A call takes the time of the lowest of these lines.
  std::vector<Cost> costs_of(const Algorithm& algorithm) const;
  Cost cost_at(const Algorithm& algorithm, uint64_t bytes) const;

  // Its window holds what the call moves in a round trip: the one given, or else the cluster
  // file's. A tiling changes no result, so unlike the choice of algorithm it may rest on a
  // measurement.
  Tiling tiling(const Algorithm& algorithm, Duration round_trip = {}) const;

  // No message of any algorithm is larger.
  size_t message_bytes() const { return sizes_.message_bytes(); }

 private:
  // A kind of link that several ranks share.
  struct SharedLink {
    Bottleneck name;
    int64_t byte;
    int64_t pairs;  // of ranks that the busiest such link lies between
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
  int64_t nic_byte_ = 0;  // what the NICs state, where only a guess prices the outermost links
  bool takes_turns_;      // the ranks crowd one host, and share its memory
};

}  // namespace convoke
