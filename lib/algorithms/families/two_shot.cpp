// Each rank reduces one part of the buffer and then hands it out: two rounds, and the fewest bytes.
#include <array>

#include "algorithms/families/phases.hpp"

namespace convoke {

std::span<const Algorithm> two_shot_family() {
  constexpr std::string_view kName = "two_shot";
  static constexpr auto kFamily = std::to_array<Algorithm>({
      {kName, Operation::allreduce, allreduce_by<direct_reduce_scatter, direct_allgather>, true,
       work_of<direct_reduce_scatter_work, direct_allgather_work>},
      {kName, Operation::reduce, reduce_by<direct_reduce_scatter, direct_gather>, true,
       work_of<direct_reduce_scatter_work, direct_gather_work>},
  });
  return kFamily;
}

}  // namespace convoke
