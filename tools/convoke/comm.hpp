// The little that the tool wraps around the C ABI.
#pragma once

#include <memory>
#include <numeric>
#include <vector>

#include "base/error.hpp"
#include "convoke.h"

namespace convoke::tool {

using Comm = std::unique_ptr<convoke_comm, decltype(&convoke_comm_destroy)>;
using RequestHandle = std::unique_ptr<convoke_request, decltype(&convoke_request_free)>;

inline void require(convoke_status status) {
  if (status != CONVOKE_OK) throw Error(status, convoke_last_error());
}

inline Comm create_comm(const convoke_comm_config* config) {
  convoke_comm* comm = nullptr;
  require(convoke_comm_create(config, &comm));
  return {comm, convoke_comm_destroy};
}

inline Comm make_subgroup(convoke_comm* parent, const std::vector<int>& ranks) {
  convoke_comm* comm = nullptr;
  require(convoke_comm_subgroup(parent, ranks.data(), ranks.size(), 0, nullptr, &comm));
  return {comm, convoke_comm_destroy};
}

// Another communicator of the same ranks.
inline Comm duplicate_comm(convoke_comm* parent) {
  std::vector<int> everyone(convoke_comm_size(parent));
  std::iota(everyone.begin(), everyone.end(), 0);
  return make_subgroup(parent, everyone);
}

}  // namespace convoke::tool
