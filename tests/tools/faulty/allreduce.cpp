// Stands in front of convoke_allreduce, by the linker's --wrap. While SPOIL is set, it spoils the
// last element of rank 1's float32 results. While AS_FRAMEWORK is, it demands a framework's calls.
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "convoke.h"

namespace {

// A batch of calls starts again from its first buffer, so only calls in a row must differ.
void demand_a_frameworks_call(const void* buffer, convoke_dtype dtype,
                              const convoke_options* options) {
  static const void* last = nullptr;
  const void* before = std::exchange(last, buffer);
  if (dtype != CONVOKE_FLOAT32) return;
  if (options == nullptr || options->timeout_ms <= 0) throw std::runtime_error("no deadline");
  if (buffer == before) throw std::runtime_error("the same buffer again");
  if (reinterpret_cast<uintptr_t>(buffer) % 64 != 0) throw std::runtime_error("not aligned");
}

}  // namespace

extern "C" {

decltype(convoke_allreduce) __real_convoke_allreduce;

convoke_status __wrap_convoke_allreduce(convoke_comm* comm, const void* send, void* recv,
                                        size_t count, convoke_dtype dtype, convoke_op op,
                                        const convoke_options* options) {
  if (std::getenv("AS_FRAMEWORK") != nullptr) demand_a_frameworks_call(recv, dtype, options);
  const convoke_status status =
      __real_convoke_allreduce(comm, send, recv, count, dtype, op, options);
  if (std::getenv("SPOIL") != nullptr && dtype == CONVOKE_FLOAT32 && convoke_comm_rank(comm) == 1) {
    if (options != nullptr && options->request != nullptr) {
      convoke_request_wait(*options->request, CONVOKE_NO_TIMEOUT);
    }
    static_cast<float*>(recv)[count - 1] *= 1.5F;
  }
  return status;
}
}
