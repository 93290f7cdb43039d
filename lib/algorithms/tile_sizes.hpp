// Chooses the tiles, messages and window that suit an algorithm on one layout.
#pragma once

#include <cstddef>
#include <cstdint>

#include "algorithms/layout.hpp"
#include "algorithms/tiling.hpp"
#include "algorithms/work.hpp"

namespace convoke {

// Tiles shrink to keep a rank's scratch within this.
inline constexpr size_t kScratchBudget = size_t{32} << 20;

// No window makes a rank's bytes in flight, or its scratch, more than this.
inline constexpr size_t kLargestWindow = size_t{64} << 20;

// What one tile of every block takes on a rank, counted in blocks.
struct Footprint {
  static Footprint of(const Work& work);
  static Footprint of(const ShapedWork& work);

  int64_t in_flight = 0;
  int64_t in_scratch = 0;
  int64_t joined = 0;
  int64_t tiered_parts = 0;  // the parts of a hierarchical algorithm; otherwise 0
  bool is_star = false;
};

class TileSizes {
 public:
  explicit TileSizes(const Layout& layout);

  // No message of any algorithm is larger.
  size_t message_bytes() const { return message_bytes_; }

  // The tile of an algorithm that needs little scratch.
  size_t usual_tile_bytes() const { return usual_tile_bytes_; }
  size_t tile_bytes(const Footprint& footprint) const;

  // A tiling with a lag of at least `ticks` and a window of at least `bytes`, within
  // kLargestWindow.
  Tiling tiling(const Footprint& footprint, size_t ticks, size_t bytes) const;

 private:
  size_t usual_tile_bytes_;
  size_t message_bytes_;
};

}  // namespace convoke
