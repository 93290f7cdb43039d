// The terms of the cost model. Algorithms state their work; tuning.hpp holds the prices.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace convoke {

// What an algorithm asks of a rank, in closed form. Each count is that of the rank where it is
// highest.
//
// Tests compare `rounds`, `messages()`, `sent`, `received` and `tiles_held` with the schedules.
// `rounds` must be the number of stages less one. The other terms are taken on trust, and leaving
// one out makes the algorithm look cheaper than it is.
struct Work {
  // Messages sent and received. The blocks of one exchange share a message, unless they are long.
  constexpr int64_t messages() const { return std::min(sent + received, 2 * exchanges); }

  int64_t rounds = 0;      // messages that must travel one after another
  int64_t exchanges = 0;   // peers to talk to, summed over the rounds
  int64_t sent = 0;        // blocks
  int64_t repeated = 0;    // of those sent, the second and later copies of a send to several peers
  int64_t received = 0;    // blocks
  int64_t unshared = 0;    // of those received, the ones whose sum is not split among the ranks
  int64_t staged = 0;      // blocks written to scratch
  int64_t filling = 0;     // tiles that must travel before the pipeline is full
  int64_t tiles_held = 0;  // the most at once, in scratch and as operands of the widest reduce
  int64_t parts = 1;       // how many blocks the call's count is cut into
  bool contended = false;  // many peers use one rank's link at once
  bool one_busy_rank = false;  // one rank is a hub, and the others talk only to it
};

// One phase after another, on a buffer that is cut into `parts`.
constexpr Work in_phases(int parts, const Work& first, const Work& second) {
  return {.rounds = first.rounds + second.rounds,
          .exchanges = first.exchanges + second.exchanges,
          .sent = first.sent + second.sent,
          .repeated = first.repeated + second.repeated,
          .received = first.received + second.received,
          .unshared = first.unshared + second.unshared,
          .staged = first.staged + second.staged,
          .filling = first.filling + second.filling,
          .tiles_held = first.tiles_held + second.tiles_held,
          .parts = parts,
          .contended = first.contended || second.contended};
}

// What an algorithm asks along one axis of a shape. A link carries its blocks in each direction.
struct AxisWork {
  // For a rank of the widest group, which has the most peers, and for one of the narrowest, which
  // has the largest share of the blocks.
  std::array<Work, 2> of_ranks;
  int64_t on_member_link = 0;  // blocks on the link of a NUMA node, rack or site
  int64_t on_host_link = 0;
};

struct ShapedWork {
  std::vector<AxisWork> axes;
  int64_t tiles_held = 0;  // about; uneven layouts may hold up to twice as many
  int64_t parts = 1;
};

constexpr int floor_log2(int value) { return std::bit_width(static_cast<unsigned>(value) >> 1); }
constexpr int ceil_log2(int value) { return std::bit_width(static_cast<unsigned>(value) - 1); }

}  // namespace convoke
