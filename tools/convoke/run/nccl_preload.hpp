// --replace-nccl. Programs such as PyTorch find their own NCCL by an RPATH, which only a preload
// beats.
#pragma once

#include <string>

namespace convoke::tool {

// The ranks' LD_PRELOAD: the user's, with the NCCL drop-in that was installed with this command.
std::string preload_with_nccl_drop_in();

}  // namespace convoke::tool
