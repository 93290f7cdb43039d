// This rank's place in its job: its number, the job's size and name, and the store.
#pragma once

#include "settings/environment.hpp"
#include "settings/table.hpp"

namespace convoke {

// Sets the rank, size, `job`, `local` and `launch` of `draft.join`, and the store unless it has
// one. The launcher supplies only what was not given. Throws an Error that names a missing or bad
// variable.
void place_in_job(const Environment& environment, SettingsDraft& draft);

}  // namespace convoke
