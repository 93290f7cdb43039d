#include "algorithms/checker/checker.hpp"

#include <algorithm>
#include <iterator>
#include <vector>

#include "algorithms/checker/contract.hpp"
#include "algorithms/checker/simulation.hpp"
#include "base/error.hpp"

namespace convoke::checker {
namespace {

void check_size_and_root(int size, int root) {
  if (size < 1 || size > kMostRanks)
    refuse("the checker takes 1 to {} ranks, not {}", kMostRanks, size);
  if (root < 0 || root >= size) refuse("root {} is not one of {} ranks", root, size);
}

// Ranks that disagreed on a stage's reach would order their messages differently.
void check_reach(const Schedule& schedule, const Schedule& first, int rank) {
  const size_t stages = std::min(schedule.stages().size(), first.stages().size());
  for (size_t stage = 1; stage < stages; ++stage) {
    if (schedule.far_stages_before(stage) == first.far_stages_before(stage)) continue;
    refuse("rank {} gives stage {} another reach than rank 0", rank, stage - 1);
  }
}

void check_placements(Scenario scenario, std::span<const Schedule> schedules) {
  for (const bool in_place : {false, true}) {
    if (!has_form(scenario.operation, in_place)) continue;
    scenario.in_place = in_place;
    try {
      check(scenario, schedules);
    } catch (Error& error) {
      error.message += text(" ({}{})", in_place ? "in place" : "out of place",
                            scenario.scaled ? ", scaled" : "");
      throw;
    }
  }
}

}  // namespace

void check(const Scenario& scenario, std::span<const Schedule> schedules) {
  const int size = static_cast<int>(schedules.size());
  check_size_and_root(size, scenario.root);
  const int parts = schedules.front().parts();
  for (int rank = 0; rank < size; ++rank) {
    check_reach(schedules[rank], schedules.front(), rank);
    if (schedules[rank].parts() == parts) continue;
    refuse("rank {} cuts its buffers into {} parts, and rank 0 into {}", rank,
           schedules[rank].parts(), parts);
  }

  const Contract contract(scenario, size, parts);
  contract.check_outcomes(simulate(contract, schedules));

  // The executor runs this form when blocks are long.
  const auto joins_blocks = [](const Schedule& schedule) { return schedule.widest_step() > 1; };
  if (std::ranges::none_of(schedules, joins_blocks)) return;
  std::vector<Schedule> split;
  std::ranges::transform(schedules, std::back_inserter(split), block_by_block);
  contract.check_outcomes(simulate(contract, split));
}

void check(const Algorithm& algorithm, int size, int root, const Shape* shape) {
  check_size_and_root(size, root);
  std::vector<Schedule> schedules;
  schedules.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    schedules.push_back(algorithm.schedule({rank, size, root, shape}));

  Scenario scenario{
      .operation = algorithm.operation, .root = root, .in_rank_order = algorithm.in_rank_order};
  check_placements(scenario, schedules);
  if (!reduces(algorithm.operation)) return;

  for (Schedule& schedule : schedules) schedule = with_scaled_input(schedule);
  scenario.scaled = true;
  check_placements(scenario, schedules);
}

}  // namespace convoke::checker
