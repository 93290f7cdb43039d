// Stands in front of convoke_allreduce, by the linker's --wrap. While SPOIL is set, it spoils the
// last element of rank 1's float32 results.
#include <cstdlib>

#include "convoke.h"

extern "C" {

decltype(convoke_allreduce) __real_convoke_allreduce;

convoke_status __wrap_convoke_allreduce(convoke_comm* comm, const void* send, void* recv,
                                        size_t count, convoke_dtype dtype, convoke_op op,
                                        const convoke_options* options) {
  const convoke_status status =
      __real_convoke_allreduce(comm, send, recv, count, dtype, op, options);
  if (std::getenv("SPOIL") != nullptr && dtype == CONVOKE_FLOAT32 && convoke_comm_rank(comm) == 1) {
    static_cast<float*>(recv)[count - 1] *= 1.5F;
  }
  return status;
}
}
