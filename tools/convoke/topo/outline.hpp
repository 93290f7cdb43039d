// A machine's tree in words, with repetition folded away.
#pragma once

#include <string>
#include <vector>

#include "topology/machine.hpp"

namespace convoke::tool {

// It stands for one part, or for several that are alike.
struct Outline {
  convoke_part_kind kind;
  bool rdma = false;
  std::string title;
  std::vector<std::string> facts;
  std::vector<Outline> children;
};

Outline outline(const topology::Machine& machine);

std::string to_text(const Outline& outline);

}  // namespace convoke::tool
