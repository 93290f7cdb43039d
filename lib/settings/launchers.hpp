// What the program that started this rank says about the job.
#pragma once

#include <optional>

#include "rendezvous/join_options.hpp"
#include "settings/environment.hpp"

namespace convoke {

// Sets the rank, the size and `local`, and the store unless `join` has one. The launcher supplies
// only what was not given. Throws an Error that names a missing or malformed variable.
void place_in_job(const Environment& environment, std::optional<int> rank, std::optional<int> size,
                  std::optional<int> local_size, JoinOptions& join);

}  // namespace convoke
