#include "algorithms/tiling.hpp"

namespace convoke {

Sent count_sent(const Schedule& schedule, const Tiling& tiling, size_t count_bytes) {
  const size_t longest = part_bytes(count_bytes, schedule.parts());
  const auto length_of = [&](const Range& block) {
    const size_t before = schedule.parts() == 1 ? 0 : std::min(block.first * longest, count_bytes);
    return std::min(longest, count_bytes - before);
  };
  const size_t per_message = tiling.blocks_per_message(longest);

  Sent sent;
  for (const Stage& stage : schedule.stages()) {
    for (const Step& step : stage) {
      if (step.verb != Step::Verb::send) continue;
      const std::vector<Range> blocks = step.blocks.one_by_one();
      for (size_t first = 0; first < blocks.size(); first += per_message) {
        size_t most = 1;  // even empty blocks have a first tile
        for (size_t nth = first; nth < std::min(first + per_message, blocks.size()); ++nth) {
          most = std::max(most, length_of(blocks[nth]));
          sent.bytes += length_of(blocks[nth]) * step.peers.size();
        }
        sent.messages += divide_rounding_up(most, tiling.tile_bytes) * step.peers.size();
      }
    }
  }
  return sent;
}

}  // namespace convoke
