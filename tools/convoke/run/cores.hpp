// Which CPUs each rank runs on.
#pragma once

#include <vector>

namespace convoke::tool {

using Cpus = std::vector<int>;

// The physical cores that this process may use, each as its hardware threads, package by package.
std::vector<Cpus> usable_cores();

// Gives each rank the same number of whole, neighbouring cores. Empty if the ranks do not fit.
std::vector<Cpus> share_out(const std::vector<Cpus>& cores, int ranks);

// Binding only helps speed, so a refusal is ignored.
void bind_this_process(const Cpus& cpus);

}  // namespace convoke::tool
