#include "topo/distances.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "display/words.hpp"

namespace convoke::tool {
namespace {

using topology::kNoPart;
using topology::Machine;
using topology::Part;

struct Level {
  convoke_distance distance;
  const char* code;
  const char* color;
  const char* meaning;
};

constexpr Level kLevels[] = {
    {CONVOKE_DISTANCE_SELF, "X", "#e4e7eb", "itself"},
    {CONVOKE_DISTANCE_NVLINK, "NV", "#8fd3b6", "NVLink"},
    {CONVOKE_DISTANCE_ONE_SWITCH, "PIX", "#8ec3ee", "at most one PCIe switch"},
    {CONVOKE_DISTANCE_SWITCHES, "PXB", "#c3def6", "several PCIe switches, but no host bridge"},
    {CONVOKE_DISTANCE_HOST_BRIDGE, "PHB", "#f8f0c0", "one PCIe host bridge"},
    {CONVOKE_DISTANCE_NUMA_NODE, "NODE", "#fadfae", "the paths inside one NUMA node"},
    {CONVOKE_DISTANCE_MACHINE, "SYS", "#f5bda5", "the links between NUMA nodes"},
};

const Level& level_of(convoke_distance distance) {
  return *std::ranges::find(kLevels, distance, &Level::distance);
}

std::string one_word(std::string name) {
  std::erase(name, ' ');
  return name;
}

// The NICs from which the ranks on a NUMA node choose.
std::string nearest_nics(const Machine& machine, int node) {
  const std::vector<int> nics = machine.all(CONVOKE_PART_NIC);
  const std::vector<int> best = machine.rank_nics({&node, 1}, nics).front();
  std::vector<std::string> names;
  names.reserve(best.size());
  for (const int position : best) names.push_back(machine.parts[nics[position]].name);
  return joined(names, ",");
}

Grid::Row distances_from(const Machine& machine, int from, const std::vector<int>& targets) {
  const Part& part = machine.parts[from];
  Grid::Row row{one_word(part.name)};
  for (const int target : targets) {
    const Level& level = level_of(machine.distance(from, target));
    row.cells.push_back({level.code, level.color});
  }
  if (part.kind != CONVOKE_PART_GPU) {
    row.cells.push_back({nearest_nics(machine, from)});
    return row;
  }
  const bool has_node = part.numa_node != kNoPart;
  row.cells.push_back({has_node ? text("{}", machine.parts[part.numa_node].index) : "-"});
  row.cells.push_back({part.nearest_nic == kNoPart ? "-" : machine.parts[part.nearest_nic].name});
  return row;
}

// Neighbouring NUMA nodes with the same distances share a row: "NUMA7-23".
std::vector<Grid::Row> fold(const std::vector<Grid::Row>& rows) {
  std::vector<Grid::Row> folded;
  for (const Grid::Row& row : rows) {
    const auto words = &Grid::Cell::words;
    if (folded.empty() || !std::ranges::equal(row.cells, folded.back().cells, {}, words, words)) {
      folded.push_back(row);
      continue;
    }
    std::string& heading = folded.back().heading;
    heading = text("{}-{}", heading.substr(0, heading.find('-')),
                   row.heading.substr(row.heading.find_first_of("0123456789")));
  }
  return folded;
}

}  // namespace

const char* distance_code(convoke_distance distance) { return level_of(distance).code; }

Grid distance_grid(const Machine& machine) {
  std::vector<int> targets = machine.all(CONVOKE_PART_GPU);
  const auto by_index = [&](int part) { return machine.parts[part].index; };
  std::ranges::sort(targets, {}, by_index);
  const bool has_gpus = !targets.empty();
  std::vector<int> sources = has_gpus ? targets : machine.all(CONVOKE_PART_NUMA_NODE);
  std::ranges::sort(sources, {}, by_index);
  for (const int nic : machine.all(CONVOKE_PART_NIC)) targets.push_back(nic);
  if (targets.empty()) return {};

  Grid grid{.title = "Distances"};
  for (const int target : targets) grid.columns.push_back(one_word(machine.parts[target].name));
  if (has_gpus) grid.columns.emplace_back("NUMA");
  grid.columns.emplace_back("Nearest NIC");
  for (const int source : sources) grid.rows.push_back(distances_from(machine, source, targets));
  if (!has_gpus) grid.rows = fold(grid.rows);
  return grid;
}

std::vector<Grid::Cell> distance_legend() {
  std::vector<Grid::Cell> legend;
  for (const Level& level : kLevels) {
    legend.push_back({.words = level.code, .fill = level.color, .tip = level.meaning});
  }
  return legend;
}

}  // namespace convoke::tool
