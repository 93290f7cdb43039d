// Convoke for C++20: handles that free themselves, buffers as ranges, and exceptions. It adds no
// behaviour of its own, so convoke.h documents what each call means.
//
//   convoke::Communicator world = convoke::Communicator::create();
//   std::vector<float> gradients(1000);
//   world.allreduce(gradients, gradients, CONVOKE_SUM);
//
//   convoke::Request request;
//   world.allreduce(gradients, gradients, CONVOKE_SUM, {.request = &request});
//   request.wait();
#pragma once

#include <string_view>

#include "convoke.h"
#include "convoke/buffer.hpp"
#include "convoke/communicator.hpp"
#include "convoke/error.hpp"
#include "convoke/job_status.hpp"
#include "convoke/log.hpp"
#include "convoke/operator.hpp"
#include "convoke/request.hpp"
#include "convoke/store.hpp"
#include "convoke/topology.hpp"

// The inline namespace keeps these symbols apart from the library's own in a static link.
namespace convoke {
inline namespace v1 {

inline std::string_view version() { return convoke_version_string(); }

}  // namespace v1
}  // namespace convoke
