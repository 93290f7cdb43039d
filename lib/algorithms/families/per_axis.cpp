// The hierarchical algorithms, which follow the layout. Each block has a tree that climbs the axes
// from the innermost (axes/forest.hpp). A reduction converges up the trees, and data spreads down
// them, so an allreduce is a reduce-scatter along each axis in turn and then an allgather back. A
// block leaves each NUMA node, host, rack and site once, and on a torus moves only between
// neighbours.
//
// `per_axis` cuts the buffer so that every rank and link works. `leaders` keeps it whole.
#include <algorithm>
#include <array>

#include "algorithms/axes/forest.hpp"
#include "algorithms/axes/rounds.hpp"
#include "algorithms/axes/work.hpp"
#include "algorithms/families/phases.hpp"

namespace convoke {
namespace {

using namespace axes;

// What is left to do when a reduction has converged.
enum class Then : uint8_t { stop, spread, combine_tops };

Blocks pick(const std::vector<Range>& places, const Batch& batch) {
  Blocks blocks;
  for (const int block : batch.blocks) blocks += places[block];
  return blocks;
}

// Each rank adds its children's partial results to its own, and passes that to its parent. Where a
// result is going to spread, the output holds them meanwhile.
void converge(Schedule& s, const Forest& forest, Then then) {
  const int blocks = static_cast<int>(forest.branches.size());
  const std::vector<Range> outputs = output(0, blocks).one_by_one();
  std::vector<Range> partial = input(0, blocks).one_by_one();

  for (const Round& round : rounds_of(forest)) {
    for (const Batch& batch : round.with_parents) s.send(pick(partial, batch), batch.peers);
    s.next_stage(round.reach);
    for (const Batch& batch : round.with_children) {
      Operands sources{pick(partial, batch)};
      for (const int child : batch.peers) sources.push_back(from(child));
      const bool is_passed_on = then == Then::stop && !batch.is_at_top;
      const Blocks sums = is_passed_on ? s.scratch(pick(outputs, batch)) : pick(outputs, batch);
      const bool has_all = batch.is_at_top && batch.is_last && then != Then::combine_tops;
      s.add({has_all ? Step::Verb::finish : Step::Verb::reduce, sums, std::move(sources)});
      for (int nth = 0; const Range& sum : sums.one_by_one()) partial[batch.blocks[nth++]] = sum;
    }
  }
  if (forest.rounds == 0 && then != Then::combine_tops) s.finish(output(0), {input(0)});
}

// The same rounds backwards, from the output of each tree's top to every rank's.
void spread(Schedule& s, const Forest& forest) {
  const int blocks = static_cast<int>(forest.branches.size());
  const std::vector<Range> outputs = output(0, blocks).one_by_one();
  std::vector<Round> rounds = rounds_of(forest);
  std::reverse(rounds.begin(), rounds.end());
  for (const Round& round : rounds) {
    for (const Batch& batch : round.with_children) s.send(pick(outputs, batch), batch.peers);
    s.next_stage(round.reach);
    for (const Batch& batch : round.with_parents) s.receive(pick(outputs, batch), batch.peers[0]);
  }
}

Shape shape_of(Position at) { return at.shape != nullptr ? *at.shape : Shape::flat(at.size); }

Schedule reduce_scatter(Position at) {
  Schedule s;
  converge(s, build_forest(shape_of(at), at, Cut::by_rank), Then::stop);
  return s;
}

void allgather(Schedule& s, Position at) {
  spread(s, build_forest(shape_of(at), at, Cut::by_rank));
}

Schedule allreduce(Position at) {
  const Forest forest = build_forest(shape_of(at), at, Cut::shared);
  Schedule s(static_cast<int>(forest.branches.size()));
  converge(s, forest, Then::spread);
  spread(s, forest);
  return s;
}

template <Cut cut>
Schedule reduce(Position at) {
  const Forest forest = build_forest(shape_of(at), at, cut);
  Schedule s(static_cast<int>(forest.branches.size()));
  converge(s, forest, Then::stop);
  return s;
}

template <Cut cut>
Schedule broadcast(Position at) {
  const Forest forest = build_forest(shape_of(at), at, cut);
  Schedule s(static_cast<int>(forest.branches.size()));
  spread(s, forest);
  return s;
}

// How many axes the trees climb before the leaders at their tops combine directly. Recursive
// doubling among the leaders takes half the rounds of going up a tree and down again. There is a
// leader for each host, or on one host for each member of the outermost axis. Sites are few and far
// apart, so each has one leader, and those all send to each other in one round.
size_t axes_below_leaders(const Shape& shape) {
  const std::vector<Axis>& axes = shape.axes();
  if (shape.is_on_torus() || axes.empty()) return axes.size();
  if (shape.spans_sites()) return axes.size() - 1;
  return std::min<size_t>(std::ranges::count_if(axes, &Axis::is_inside_host), axes.size() - 1);
}

// This also serves as a barrier, since no rank can finish before all have contributed.
Schedule allreduce_by_leaders(Position at) {
  const Shape shape = shape_of(at);
  const auto [forest, leaders] = build_subtrees(shape, at.rank, axes_below_leaders(shape));
  Schedule s;
  if (leaders.size() == 1) {
    converge(s, forest, Then::spread);
  } else {
    converge(s, forest, Then::combine_tops);
    const bool has_heard = !forest.branches.front().children.empty();
    const auto combine = shape.spans_sites() ? direct_allreduce : doubling_allreduce;
    combine(s, leaders, at.rank, has_heard ? output(0) : input(0));
  }
  spread(s, forest);
  return s;
}

ShapedWork allreduce_by_leaders_work(const Shape& shape) {
  ShapedWork work = round_trip_work(shape, Cut::whole);
  const size_t first = axes_below_leaders(shape);
  if (first == shape.axes().size()) return work;

  // Every round is priced on the outermost axis, and any may cross it.
  const Axis& outermost = shape.axes().back();
  const int leaders = shape.axes()[first].members();
  const Work combining =
      shape.spans_sites() ? direct_allreduce_work(leaders) : doubling_allreduce_work(leaders);
  const int64_t crossing =
      outermost.has_member_links() ? combining.sent * leaders / outermost.widest : 0;
  std::fill(work.axes.begin() + first, work.axes.end(), AxisWork());
  work.axes.back() = {
      {combining, combining}, crossing, outermost.is_inside_host() ? 0 : combining.sent};
  work.tiles_held += combining.tiles_held;
  return work;
}

template <ShapedWork work(const Shape&, Cut), Cut cut>
ShapedWork with(const Shape& shape) {
  return work(shape, cut);
}

}  // namespace

std::span<const Algorithm> per_axis_family() {
  constexpr std::string_view kName = "per_axis";
  using enum Cut;
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::allreduce, allreduce, false, nullptr, with<round_trip_work, shared>},
      {kName, Operation::reduce, reduce<rooted>, false, nullptr, with<converging_work, rooted>},
      {kName, Operation::broadcast, broadcast<rooted>, true, nullptr, with<spreading_work, rooted>},
      {kName, Operation::reduce_scatter, reduce_scatter, false, nullptr,
       with<converging_work, by_rank>},
      {kName, Operation::reduce_scatterv, reduce_scatter, false, nullptr,
       with<converging_work, by_rank>},
      {kName, Operation::allgather, allgather_by<allgather>, true, nullptr,
       with<spreading_work, by_rank>},
      {kName, Operation::allgatherv, allgather_by<allgather>, true, nullptr,
       with<spreading_work, by_rank>},
  });
  return kFamily;
}

std::span<const Algorithm> leaders_family() {
  constexpr std::string_view kName = "leaders";
  using enum Cut;
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::barrier, allreduce_by_leaders, true, nullptr, allreduce_by_leaders_work},
      {kName, Operation::allreduce, allreduce_by_leaders, false, nullptr,
       allreduce_by_leaders_work},
      {kName, Operation::reduce, reduce<whole>, false, nullptr, with<converging_work, whole>},
      {kName, Operation::broadcast, broadcast<whole>, true, nullptr, with<spreading_work, whole>},
  });
  return kFamily;
}

}  // namespace convoke
