// The variables that torchrun gives its ranks, so that PyTorch programs run under `convoke run`
// too.
#pragma once

#include "run/process_group.hpp"
#include "run/run.hpp"

namespace convoke::tool {

// Those that all ranks of this machine share.
Variables torchrun_job_variables(const RunOptions& options);

Variables torchrun_rank_variables(int rank, int local_rank);

}  // namespace convoke::tool
