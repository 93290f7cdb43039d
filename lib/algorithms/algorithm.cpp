#include "algorithms/algorithm.hpp"

#include <vector>

namespace convoke {

// Each is defined by its file in families/.
std::span<const Algorithm> one_shot_family(), two_shot_family(), star_family(),
    recursive_doubling_family(), dissemination_family(), binomial_family(), circulant_family(),
    bruck_family(), ring_family(), pairwise_family(), tree_family(), scatter_allgather_family(),
    leaders_family(), per_axis_family();

namespace {

struct Table {
  Table() {
    add(one_shot_family());
    add(two_shot_family());
    add(star_family());
    add(recursive_doubling_family());
    add(dissemination_family());
    add(binomial_family());
    add(circulant_family());
    add(bruck_family());
    add(ring_family());
    add(pairwise_family());
    add(tree_family());
    add(scatter_allgather_family());
    add(leaders_family());
    add(per_axis_family());
  }

  void add(std::span<const Algorithm> family) {
    algorithms.insert(algorithms.end(), family.begin(), family.end());
    names.push_back(family.front().name);
  }

  std::vector<Algorithm> algorithms;
  std::vector<std::string_view> names;
};

// Never destroyed, because the library's threads may outlive main.
const Table& table() {
  static const Table& table = *new Table;
  return table;
}

}  // namespace

std::span<const Algorithm> all_algorithms() { return table().algorithms; }

const Algorithm* find_algorithm(Operation operation, std::string_view name) {
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.operation == operation && algorithm.name == name) return &algorithm;
  }
  return nullptr;
}

std::span<const std::string_view> algorithm_names() { return table().names; }

}  // namespace convoke
