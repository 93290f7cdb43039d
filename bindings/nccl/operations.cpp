// Collectives, messages and their operators.
#include <algorithm>
#include <cstring>
#include <initializer_list>

#include "errors.hpp"
#include "group.hpp"

namespace convoke::nccl {
namespace {

constexpr int kMessageTag = 0;
constexpr int kLocalCopyTag = 1;

convoke_dtype dtype_of(Type type) {
  constexpr std::array kTypes = {CONVOKE_INT8,     CONVOKE_UINT8,       CONVOKE_INT32,
                                 CONVOKE_UINT32,   CONVOKE_INT64,       CONVOKE_UINT64,
                                 CONVOKE_FLOAT16,  CONVOKE_FLOAT32,     CONVOKE_FLOAT64,
                                 CONVOKE_BFLOAT16, CONVOKE_FLOAT8_E4M3, CONVOKE_FLOAT8_E5M2};
  const auto index = static_cast<int>(type);
  if (index < 0 || index >= std::ssize(kTypes)) refuse("there is no type " + std::to_string(index));
  return kTypes[index];
}

// An operator that the program made keeps Convoke's id, which lies above both sets of built-ins.
convoke_op op_of(Operator op) {
  constexpr std::array kBuiltIn = {CONVOKE_SUM, CONVOKE_PROD, CONVOKE_MAX, CONVOKE_MIN,
                                   CONVOKE_AVG};
  const auto id = static_cast<int>(op);
  if (id >= 0 && op < Operator::first_created) return kBuiltIn[id];
  if (id <= CONVOKE_BXOR) refuse("there is no operator " + std::to_string(id));
  return id;
}

bool is_pageable(const void* buffer) {
  if (buffer == nullptr) return false;
  convoke_memory memory = CONVOKE_MEMORY_HOST;
  return convoke_buffer_memory(buffer, &memory) == CONVOKE_OK && memory == CONVOKE_MEMORY_HOST;
}

// One of the program's operations, as its batch starts.
struct Launch {
  bool is(int rank) const { return convoke_comm_rank(comm->inner()) == rank; }
  const void* on(int root, const void* buffer) const { return is(root) ? buffer : nullptr; }

  // Calls function(communicator, arguments..., options). `buffers` are those that this rank uses.
  template <class Function, class... Arguments>
  void start(std::initializer_list<const void*> buffers, Function function,
             Arguments... arguments) const {
    const bool has_streams = comm->gpu().exists();
    const Gpu::Scope scope(comm->gpu());
    convoke_request* started = nullptr;
    convoke_options options = {.struct_size = sizeof options, .request = &started};
    if (has_streams) {
      options.flags = CONVOKE_OPTION_AFTER_STREAM;
      options.stream = stream;
    }
    check(function(comm->inner_for_transfers(), arguments..., &options));
    const Request request = own(started);
    if (has_streams) batch.hold(comm, request, stream);
    // So a program with only host memory behaves alike on machines with a GPU and without.
    if (!has_streams || std::ranges::any_of(buffers, is_pageable)) batch.await(comm, request);
  }

  Batch& batch;
  const Communicator::Ptr& comm;
  Stream stream;
};

template <class Operation>
Result enqueue(Handle handle, Stream stream, Operation operation) {
  return guarded([&] {
    return Batch::submit([=, comm = Communicator::find(handle)](Batch& batch) {
      operation(Launch{batch, comm, stream});
    });
  });
}

Result broadcast(const void* send, void* recv, size_t count, Type type, int root, Handle handle,
                 Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    const convoke_dtype dtype = dtype_of(type);
    void* buffer = launch.is(root) ? const_cast<void*>(send) : recv;  // the root only reads it
    launch.start({buffer}, convoke_broadcast, buffer, count, dtype, root);
    if (buffer == recv) return;
    // A message to itself copies between any kinds of memory, in the stream's order.
    launch.start({recv}, convoke_recv, recv, count, dtype, root, kLocalCopyTag, nullptr);
    launch.start({send}, convoke_send, send, count, dtype, root, kLocalCopyTag);
  });
}

}  // namespace

extern "C" {

Result ncclBroadcast(const void* send, void* recv, size_t count, Type type, int root, Handle handle,
                     Stream stream) {
  return broadcast(send, recv, count, type, root, handle, stream);
}
PROFILING_TWIN(ncclBroadcast);

Result ncclBcast(void* buffer, size_t count, Type type, int root, Handle handle, Stream stream) {
  return broadcast(buffer, buffer, count, type, root, handle, stream);
}
PROFILING_TWIN(ncclBcast);

Result ncclAllReduce(const void* send, void* recv, size_t count, Type type, Operator op,
                     Handle handle, Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_allreduce, send, recv, count, dtype_of(type), op_of(op));
  });
}
PROFILING_TWIN(ncclAllReduce);

Result ncclReduce(const void* send, void* recv, size_t count, Type type, Operator op, int root,
                  Handle handle, Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({send, launch.on(root, recv)}, convoke_reduce, send, recv, count, dtype_of(type),
                 op_of(op), root);
  });
}
PROFILING_TWIN(ncclReduce);

Result ncclReduceScatter(const void* send, void* recv, size_t count, Type type, Operator op,
                         Handle handle, Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_reduce_scatter, send, recv, count, dtype_of(type),
                 op_of(op));
  });
}
PROFILING_TWIN(ncclReduceScatter);

Result ncclAllGather(const void* send, void* recv, size_t count, Type type, Handle handle,
                     Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_allgather, send, recv, count, dtype_of(type));
  });
}
PROFILING_TWIN(ncclAllGather);

Result ncclAlltoAll(const void* send, void* recv, size_t count, Type type, Handle handle,
                    Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_alltoall, send, recv, count, dtype_of(type));
  });
}
PROFILING_TWIN(ncclAlltoAll);

Result ncclGather(const void* send, void* recv, size_t count, Type type, int root, Handle handle,
                  Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({send, launch.on(root, recv)}, convoke_gather, send, recv, count, dtype_of(type),
                 root);
  });
}
PROFILING_TWIN(ncclGather);

Result ncclScatter(const void* send, void* recv, size_t count, Type type, int root, Handle handle,
                   Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({launch.on(root, send), recv}, convoke_scatter, send, recv, count, dtype_of(type),
                 root);
  });
}
PROFILING_TWIN(ncclScatter);

Result ncclSend(const void* buffer, size_t count, Type type, int peer, Handle handle,
                Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    launch.start({buffer}, convoke_send, buffer, count, dtype_of(type), peer, kMessageTag);
  });
}
PROFILING_TWIN(ncclSend);

Result ncclRecv(void* buffer, size_t count, Type type, int peer, Handle handle, Stream stream) {
  return enqueue(handle, stream, [=](const Launch& launch) {
    if (peer == CONVOKE_ANY_SOURCE) refuse("there is no rank " + std::to_string(peer));
    launch.start({buffer}, convoke_recv, buffer, count, dtype_of(type), peer, kMessageTag, nullptr);
  });
}
PROFILING_TWIN(ncclRecv);

// Convoke would read a managed scalar later, so one that is said to be the host's is copied now.
Result ncclRedOpCreatePreMulSum(Operator* op, void* scalar, Type type, Residence residence,
                                Handle handle) {
  return guarded([&] {
    Operator& result = required(op, "op");
    if (residence != Residence::device && residence != Residence::host) {
      refuse("the scalar's residence is unknown");
    }
    const auto comm = Communicator::find(handle);
    const Gpu::Scope scope(comm->gpu());
    std::array<std::byte, sizeof(double)> copy = {};
    convoke_memory memory = CONVOKE_MEMORY_HOST;
    check(convoke_buffer_memory(scalar, &memory));
    if (residence == Residence::host && memory == CONVOKE_MEMORY_MANAGED) {
      scalar = std::memcpy(copy.data(), scalar, convoke_dtype_size(dtype_of(type)));
    }
    convoke_op id = 0;
    check(convoke_op_create_prescaled_sum(comm->inner(), scalar, dtype_of(type), &id));
    result = static_cast<Operator>(id);
  });
}
PROFILING_TWIN(ncclRedOpCreatePreMulSum);

// In a group, it waits its turn behind the calls that use the operator.
Result ncclRedOpDestroy(Operator op, Handle handle) {
  return enqueue(handle, nullptr, [=](const Launch& launch) {
    check(convoke_op_destroy(launch.comm->inner(), op_of(op)));
  });
}
PROFILING_TWIN(ncclRedOpDestroy);

}  // extern "C"
}  // namespace convoke::nccl
