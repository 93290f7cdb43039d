// The little that the tool wraps around the C ABI.
#pragma once

#include <memory>

#include "base/error.hpp"
#include "convoke.h"

namespace convoke::tool {

using Comm = std::unique_ptr<convoke_comm, decltype(&convoke_comm_destroy)>;

inline void require(convoke_status status) {
  if (status != CONVOKE_OK) throw Error(status, convoke_last_error());
}

inline Comm create_comm(const convoke_comm_config* config) {
  convoke_comm* comm = nullptr;
  require(convoke_comm_create(config, &comm));
  return {comm, convoke_comm_destroy};
}

}  // namespace convoke::tool
