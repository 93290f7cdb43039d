// Ranks combine whole buffers over distances that double.
#include <algorithm>
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

Schedule allreduce(Position at) {
  Schedule s;
  doubling_allreduce(s, at.everyone(), at.rank, input(0));
  return s;
}

// Hillis and Steele, "Data Parallel Algorithms" (1986). After the round of distance d, a partial
// result covers its own rank and the 2d - 1 before it.
Schedule scan(Position at) {
  Schedule s;
  Blocks partial = input(0);
  for (int distance = 1; distance < at.size; distance *= 2) {
    if (at.rank + distance < at.size) s.send(partial, at.rank + distance);
    s.next_stage();
    if (at.rank < distance) continue;
    const Blocks wider = s.scratch(0);
    s.reduce(wider, {from(at.rank - distance), partial});
    partial = wider;
  }
  // A separate step, because an average divides here and later ranks need the sum undivided.
  s.finish(output(0), {partial});
  return s;
}

Work doubling_work(int rounds, int staged) {
  return {.rounds = rounds,
          .exchanges = rounds,
          .sent = rounds,
          .received = rounds,
          .staged = staged,
          .tiles_held = 2 * rounds + 1};
}

Work scan_work(int size) { return doubling_work(ceil_log2(size), ceil_log2(size)); }

}  // namespace

// Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH"
// (2005). The largest power of two of the ranks form a hypercube. Each extra rank pairs with one of
// those, which takes its input first and gives it the result last.
void doubling_allreduce(Schedule& s, std::span<const int> ranks, int rank, Blocks partial) {
  const int size = static_cast<int>(ranks.size());
  const int node = static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
  const int cube = 1 << floor_log2(size);
  const bool in_cube = node < cube;
  const bool is_extra = !in_cube && node < size;
  const bool has_extra = node + cube < size;

  if (size > cube) {
    if (is_extra) s.send(partial, ranks[node - cube]);
    s.next_stage();
    if (has_extra) {
      const Operands pair{partial, from(ranks[node + cube])};
      partial = s.scratch(0);
      s.reduce(partial, pair);
    }
  }

  for (int distance = 1; distance < cube; distance *= 2) {
    const int partner = node ^ distance;
    if (in_cube) s.send(partial, ranks[partner]);
    s.next_stage();
    if (!in_cube) continue;
    // Both put the lower node's operand first, and so get the same bits.
    const Operand theirs = from(ranks[partner]);
    const auto pair = node < partner ? Operands{partial, theirs} : Operands{theirs, partial};
    if (2 * distance == cube) {
      s.finish(output(0), pair);
    } else {
      partial = s.scratch(0);
      s.reduce(partial, pair);
    }
  }
  if (size == 1) s.finish(output(0), {partial});

  if (size > cube) {
    if (has_extra) s.send(output(0), ranks[node + cube]);
    s.next_stage();
    if (is_extra) s.receive(output(0), ranks[node - cube]);
  }
}

Work doubling_allreduce_work(int size) {
  const int rounds = floor_log2(size) + (size > 1 << floor_log2(size) ? 2 : 0);
  Work work = doubling_work(rounds, ceil_log2(size) - 1);
  work.unshared = floor_log2(size);
  return work;
}

std::span<const Algorithm> recursive_doubling_family() {
  constexpr std::string_view kName = "recursive_doubling";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::allreduce, allreduce, false, doubling_allreduce_work},
      {kName, Operation::scan, scan, false, scan_work},
  });
  return kFamily;
}

}  // namespace convoke
