// Asking about a communicator, and ending it.
#include "errors.hpp"
#include "group.hpp"

namespace convoke::nccl {
extern "C" {

Result ncclCommCount(Handle handle, int* count) {
  return guarded(
      [&] { required(count, "count") = convoke_comm_size(Communicator::find(handle)->inner()); });
}
PROFILING_TWIN(ncclCommCount);

Result ncclCommUserRank(Handle handle, int* rank) {
  return guarded(
      [&] { required(rank, "rank") = convoke_comm_rank(Communicator::find(handle)->inner()); });
}
PROFILING_TWIN(ncclCommUserRank);

Result ncclCommCuDevice(Handle handle, int* device) {
  return guarded([&] { required(device, "device") = Communicator::find(handle)->gpu().ordinal(); });
}
PROFILING_TWIN(ncclCommCuDevice);

// A program asks this before it uses the device API, and then takes its other path.
Result ncclCommQueryProperties(Handle handle, Properties* properties) {
  return guarded([&] {
    const auto comm = Communicator::find(handle);
    const Preamble preamble =
        read_struct(required(properties, "props"), "NCCL_COMM_PROPERTIES_INITIALIZER").preamble;
    const Properties known = {.preamble = preamble,
                              .rank = convoke_comm_rank(comm->inner()),
                              .size = convoke_comm_size(comm->inner()),
                              .cuda_device = comm->gpu().ordinal(),
                              .nvml_device = -1};
    std::memset(properties, 0, preamble.size);
    std::memcpy(properties, &known, std::min(preamble.size, sizeof known));
  });
}
PROFILING_TWIN(ncclCommQueryProperties);

Result ncclCommGetAsyncError(Handle handle, Result* state) {
  return guarded([&] {
    const auto comm = Communicator::find(handle);
    required(state, "asyncError") = guarded([&] { return comm->state(); });
  });
}
PROFILING_TWIN(ncclCommGetAsyncError);

Result ncclCommFinalize(Handle handle) {
  return guarded([&] {
    return Batch::submit({[comm = Communicator::find(handle)](Batch& batch) {
      comm->inner_for_transfers();
      for (const Request& request : comm->pending()) batch.await(comm, request);
    }});
  });
}
PROFILING_TWIN(ncclCommFinalize);

Result ncclCommDestroy(Handle handle) {
  if (handle == nullptr) return Result::success;
  Communicator::Ptr comm;
  const Result result = guarded([&] {
    comm = Communicator::find(handle);
    return Batch::submit({[comm](Batch& batch) {
      for (const Request& request : comm->pending()) batch.block_on(comm, request);
    }});
  });
  if (comm) comm->free_handle();  // only now, so that another thread can abort the wait
  return result;
}
PROFILING_TWIN(ncclCommDestroy);

Result ncclCommAbort(Handle handle) {
  if (handle == nullptr) return Result::success;
  return guarded([&] {
    const auto comm = Communicator::find(handle);
    comm->free_handle();
    comm->revoke();
  });
}
PROFILING_TWIN(ncclCommAbort);

Result ncclCommRevoke(Handle handle, int flags) {
  return guarded([&] {
    if (flags != 0) refuse("revokeFlags has an unknown flag");
    Communicator::find(handle)->revoke();
  });
}
PROFILING_TWIN(ncclCommRevoke);

}  // extern "C"
}  // namespace convoke::nccl
