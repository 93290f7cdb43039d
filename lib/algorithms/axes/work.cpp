#include "algorithms/axes/work.hpp"

#include <algorithm>

#include "algorithms/axes/forest.hpp"

namespace convoke::axes {
namespace {

using enum Pattern::Kind;

int64_t share(int64_t blocks, int64_t among) { return (blocks + among - 1) / among; }

int64_t peers_heard(const Pattern& pattern, const Axis& axis) {
  if (pattern.kind() == star) return axis.widest - 1;
  if (pattern.kind() == halving)
    return pattern.rounds() + (pattern.has_relay() ? axis.widest - 2 : 0);
  return pattern.rounds() * std::min(axis.widest - 1, 2);
}

// The block is passed on only once all of it has come, so the hops count one after another.
AxisWork of_whole(const Pattern& pattern, const Axis& axis) {
  const int64_t heard = peers_heard(pattern, axis);
  const int64_t crossing = axis.is_on_torus() ? pattern.rounds() : heard;
  const Work leader{.exchanges = heard, .received = heard, .one_busy_rank = true};
  return {{leader, leader}, crossing, crossing};
}

// The root receives every part along every axis. A relay receives as many blocks, and passes them
// on. With fewer relays than members, each relay also collects its part from the members between it
// and the next relay.
AxisWork of_rooted(const Shape& shape, const Pattern& pattern, const Axis& axis) {
  const int64_t parts = count_blocks(shape, Cut::rooted);
  const int radix =
      radices_of(shape, shape.nests().front(), Cut::rooted)[&axis - shape.axes().data()];
  const int members_each = axis.is_on_torus() ? 1 : static_cast<int>(share(axis.widest - 1, radix));
  const int extra = pattern.kind() == halving ? ceil_log2(members_each) : members_each - 1;
  const int64_t blocks = parts + parts * extra / radix;
  const int64_t passed_on = axis.widest > 2 ? share(parts, axis.fewest_ranks) : 0;
  const int64_t orientations =
      axis.widest > 2 ? count_orientations(shape, Cut::rooted) : std::ssize(shape.nests());
  const int64_t peers =
      pattern.has_relay() ? std::min<int64_t>(peers_heard(pattern, axis), pattern.rounds() + parts)
                          : peers_heard(pattern, axis);
  const Work root{.exchanges = peers, .sent = passed_on, .received = blocks};
  return {{root, root}, blocks, share(blocks, orientations)};
}

// A member keeps its own share of the blocks. The rest leave it, divided among its ranks and hosts.
AxisWork of_dealt(const Shape& shape, const Pattern& pattern, const Axis& axis, Cut cut) {
  const int64_t blocks = count_blocks(shape, cut);
  const bool keeps_own_ranks = cut == Cut::by_rank && &axis == &shape.axes().back();
  const auto leaving_in = [&](int width) {
    return blocks - (keeps_own_ranks ? axis.fewest_ranks : blocks / width);
  };
  const auto of_rank = [&](int width, int ranks) {
    const int64_t each = share(leaving_in(width), ranks);
    return Work{.exchanges = peers_heard(pattern, axis), .sent = each, .received = each};
  };
  const int64_t leaving = leaving_in(axis.widest);
  const int64_t directions = axis.kind == Axis::Kind::ring && axis.widest > 2 ? 2 : 1;
  return {{of_rank(axis.widest, axis.most_ranks), of_rank(axis.narrowest, axis.fewest_ranks)},
          leaving,
          share(leaving, axis.fewest_hosts * directions * std::ssize(shape.nests()))};
}

// For how many stages a partial result stays in scratch, on average. A host's own sums are ready
// before the first round on a torus, and each then waits for the round in which it is passed on.
int stages_held(const Shape& shape, const Pattern& pattern, const Axis& axis) {
  const int usual = std::min(pattern.rounds() + 1, 3);
  const bool follows_host = &axis != &shape.axes().front() && (&axis - 1)->is_inside_host();
  if (!follows_host || !axis.is_on_torus()) return usual;
  return std::max(usual,
                  axis.kind == Axis::Kind::patch ? pattern.rounds() : pattern.rounds() * 2 / 3);
}

}  // namespace

ShapedWork converging_work(const Shape& shape, Cut cut) {
  const int64_t blocks = count_blocks(shape, cut);
  ShapedWork work{.parts = cut == Cut::by_rank ? 1 : blocks};
  for (const Axis& axis : shape.axes()) {
    const Pattern pattern(shape, axis, cut);
    AxisWork along = cut == Cut::whole    ? of_whole(pattern, axis)
                     : cut == Cut::rooted ? of_rooted(shape, pattern, axis)
                                          : of_dealt(shape, pattern, axis, cut);
    for (Work& of_rank : along.of_ranks) of_rank.rounds = pattern.rounds();
    if (!axis.has_member_links()) along.on_member_link = 0;
    if (axis.is_inside_host()) along.on_host_link = 0;
    work.axes.push_back(along);

    // If the first axis is a star, the blocks that leave are sent from the input and need no
    // scratch.
    const bool holds_only_own = pattern.kind() == star && &axis == &shape.axes().front();
    const int64_t held = share(blocks, holds_only_own ? axis.widest : axis.fewest_ranks);
    work.tiles_held +=
        held * stages_held(shape, pattern, axis) + (pattern.kind() == star ? axis.widest : 2);
  }
  return work;
}

ShapedWork spreading_work(const Shape& shape, Cut cut) {
  ShapedWork work = converging_work(shape, cut);
  work.tiles_held = 0;
  for (size_t k = 0; k < work.axes.size(); ++k) {
    const Axis& axis = shape.axes()[k];
    const bool is_star = Pattern(shape, axis, cut).kind() == star;
    for (Work& of_rank : work.axes[k].of_ranks) {
      std::swap(of_rank.sent, of_rank.received);
      const int64_t distinct =
          cut == Cut::rooted ? work.parts : share(of_rank.sent, axis.widest - 1);
      if (is_star) of_rank.repeated = of_rank.sent - distinct;
    }
  }
  return work;
}

ShapedWork round_trip_work(const Shape& shape, Cut cut) {
  const ShapedWork converging = converging_work(shape, cut);
  ShapedWork work = spreading_work(shape, cut);
  for (size_t k = 0; k < work.axes.size(); ++k) {
    const Axis& axis = shape.axes()[k];
    AxisWork& along = work.axes[k];
    for (size_t rank = 0; rank < along.of_ranks.size(); ++rank) {
      along.of_ranks[rank] = in_phases(1, converging.axes[k].of_ranks[rank], along.of_ranks[rank]);
      along.of_ranks[rank].one_busy_rank = cut == Cut::whole;
    }
    along.on_member_link *= 2;
    // Each part crosses every link of a spanning tree once in each direction.
    const bool crosses_once = axis.kind == Axis::Kind::patch && cut != Cut::whole;
    along.on_host_link = crosses_once ? work.parts : 2 * along.on_host_link;
    if (Pattern(shape, axis, cut).kind() == star)
      work.tiles_held = std::max<int64_t>(work.tiles_held, axis.widest);
  }
  return work;
}

}  // namespace convoke::axes
