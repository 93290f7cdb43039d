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

bool is_in(convoke_memory kind, const void* buffer) {
  convoke_memory memory = CONVOKE_MEMORY_HOST;
  return buffer != nullptr && convoke_buffer_memory(buffer, &memory) == CONVOKE_OK &&
         memory == kind;
}

bool is_pageable(const void* buffer) { return is_in(CONVOKE_MEMORY_HOST, buffer); }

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
      options.flags = holds_at_once ? CONVOKE_OPTION_STREAM : CONVOKE_OPTION_AFTER_STREAM;
      options.stream = stream;
    }
    check(function(comm->inner_for_transfers(), arguments..., &options));
    const Request request = own(started);
    if (has_streams) comm->track(request, false);
    if (has_streams && !holds_at_once) batch.hold(comm, request, stream);
    // So a program with only host memory behaves alike on machines with a GPU and without.
    if (!has_streams || std::ranges::any_of(buffers, is_pageable)) batch.await(comm, request);
  }

  Batch& batch;
  const Communicator::Ptr& comm;
  Stream stream;
  bool holds_at_once = false;  // otherwise the stream is held once the whole batch has started
};

// The other fields only tune NCCL's own kernels.
Event launch_event_of(const CollectiveConfig* given) {
  if (given == nullptr) return nullptr;
  const CollectiveConfig config = read_struct(*given, "NCCL_COLLCONFIG_INITIALIZER");
  if (config.algorithms != nullptr && *config.algorithms != '\0' && config.forces_algorithms != 0) {
    refuse(std::string("algSelection is \"") + config.algorithms +
           "\", but Convoke has none of NCCL's algorithms: set forceAlgSelection to 0");
  }
  return config.launch_event;
}

template <class Operation>
Result collective(Handle handle, Stream stream, const CollectiveConfig* config,
                  Operation operation) {
  return guarded([&] {
    const auto comm = Communicator::find(handle);
    const auto call = [=, event = launch_event_of(config)](Batch& batch) {
      const bool has_streams = comm->gpu().exists();
      // Before the launch, which is where NCCL itself records it with CUDA older than 12.3.
      if (has_streams && event != nullptr) comm->gpu().record(event, stream);
      operation(Launch{batch, comm, stream, has_streams && batch.may_hold_at_once(comm)});
    };
    return Batch::submit({call, Batch::Kind::collective, comm});
  });
}

template <class Operation>
Result message(Handle handle, Stream stream, Operation operation) {
  return guarded([&] {
    const auto comm = Communicator::find(handle);
    const auto call = [=](Batch& batch) { operation(Launch{batch, comm, stream}); };
    return Batch::submit({call, Batch::Kind::message, comm});
  });
}

// In the stream's order. The driver's copy can be captured in a graph, but may block the thread if
// host memory is involved. A message to itself copies between any kinds of memory.
void copy_on_root(const Launch& launch, const void* send, void* recv, size_t count,
                  convoke_dtype dtype, int root) {
  if (is_in(CONVOKE_MEMORY_DEVICE, send) && is_in(CONVOKE_MEMORY_DEVICE, recv)) {
    launch.comm->gpu().copy(recv, send, count * convoke_dtype_size(dtype), launch.stream);
    return;
  }
  const Launch side_by_side = {launch.batch, launch.comm, launch.stream};
  side_by_side.start({recv}, convoke_recv, recv, count, dtype, root, kLocalCopyTag, nullptr);
  side_by_side.start({send}, convoke_send, send, count, dtype, root, kLocalCopyTag);
}

}  // namespace

extern "C" {

Result ncclBroadcastConfig(const void* send, void* recv, size_t count, Type type, int root,
                           Handle handle, Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    const convoke_dtype dtype = dtype_of(type);
    void* buffer = launch.is(root) ? const_cast<void*>(send) : recv;  // the root only reads it
    launch.start({buffer}, convoke_broadcast, buffer, count, dtype, root);
    if (buffer != recv) copy_on_root(launch, send, recv, count, dtype, root);
  });
}
PROFILING_TWIN(ncclBroadcastConfig);

Result ncclBroadcast(const void* send, void* recv, size_t count, Type type, int root, Handle handle,
                     Stream stream) {
  return pncclBroadcastConfig(send, recv, count, type, root, handle, stream, nullptr);
}
PROFILING_TWIN(ncclBroadcast);

Result ncclBcast(void* buffer, size_t count, Type type, int root, Handle handle, Stream stream) {
  return pncclBroadcast(buffer, buffer, count, type, root, handle, stream);
}
PROFILING_TWIN(ncclBcast);

Result ncclAllReduceConfig(const void* send, void* recv, size_t count, Type type, Operator op,
                           Handle handle, Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_allreduce, send, recv, count, dtype_of(type), op_of(op));
  });
}
PROFILING_TWIN(ncclAllReduceConfig);

Result ncclAllReduce(const void* send, void* recv, size_t count, Type type, Operator op,
                     Handle handle, Stream stream) {
  return pncclAllReduceConfig(send, recv, count, type, op, handle, stream, nullptr);
}
PROFILING_TWIN(ncclAllReduce);

Result ncclReduceConfig(const void* send, void* recv, size_t count, Type type, Operator op,
                        int root, Handle handle, Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    launch.start({send, launch.on(root, recv)}, convoke_reduce, send, recv, count, dtype_of(type),
                 op_of(op), root);
  });
}
PROFILING_TWIN(ncclReduceConfig);

Result ncclReduce(const void* send, void* recv, size_t count, Type type, Operator op, int root,
                  Handle handle, Stream stream) {
  return pncclReduceConfig(send, recv, count, type, op, root, handle, stream, nullptr);
}
PROFILING_TWIN(ncclReduce);

Result ncclReduceScatterConfig(const void* send, void* recv, size_t count, Type type, Operator op,
                               Handle handle, Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_reduce_scatter, send, recv, count, dtype_of(type),
                 op_of(op));
  });
}
PROFILING_TWIN(ncclReduceScatterConfig);

Result ncclReduceScatter(const void* send, void* recv, size_t count, Type type, Operator op,
                         Handle handle, Stream stream) {
  return pncclReduceScatterConfig(send, recv, count, type, op, handle, stream, nullptr);
}
PROFILING_TWIN(ncclReduceScatter);

Result ncclAllGatherConfig(const void* send, void* recv, size_t count, Type type, Handle handle,
                           Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_allgather, send, recv, count, dtype_of(type));
  });
}
PROFILING_TWIN(ncclAllGatherConfig);

Result ncclAllGather(const void* send, void* recv, size_t count, Type type, Handle handle,
                     Stream stream) {
  return pncclAllGatherConfig(send, recv, count, type, handle, stream, nullptr);
}
PROFILING_TWIN(ncclAllGather);

Result ncclAlltoAllConfig(const void* send, void* recv, size_t count, Type type, Handle handle,
                          Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    launch.start({send, recv}, convoke_alltoall, send, recv, count, dtype_of(type));
  });
}
PROFILING_TWIN(ncclAlltoAllConfig);

Result ncclAlltoAll(const void* send, void* recv, size_t count, Type type, Handle handle,
                    Stream stream) {
  return pncclAlltoAllConfig(send, recv, count, type, handle, stream, nullptr);
}
PROFILING_TWIN(ncclAlltoAll);

Result ncclGatherConfig(const void* send, void* recv, size_t count, Type type, int root,
                        Handle handle, Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    launch.start({send, launch.on(root, recv)}, convoke_gather, send, recv, count, dtype_of(type),
                 root);
  });
}
PROFILING_TWIN(ncclGatherConfig);

Result ncclGather(const void* send, void* recv, size_t count, Type type, int root, Handle handle,
                  Stream stream) {
  return pncclGatherConfig(send, recv, count, type, root, handle, stream, nullptr);
}
PROFILING_TWIN(ncclGather);

Result ncclScatterConfig(const void* send, void* recv, size_t count, Type type, int root,
                         Handle handle, Stream stream, const CollectiveConfig* config) {
  return collective(handle, stream, config, [=](const Launch& launch) {
    launch.start({launch.on(root, send), recv}, convoke_scatter, send, recv, count, dtype_of(type),
                 root);
  });
}
PROFILING_TWIN(ncclScatterConfig);

Result ncclScatter(const void* send, void* recv, size_t count, Type type, int root, Handle handle,
                   Stream stream) {
  return pncclScatterConfig(send, recv, count, type, root, handle, stream, nullptr);
}
PROFILING_TWIN(ncclScatter);

Result ncclSend(const void* buffer, size_t count, Type type, int peer, Handle handle,
                Stream stream) {
  return message(handle, stream, [=](const Launch& launch) {
    launch.start({buffer}, convoke_send, buffer, count, dtype_of(type), peer, kMessageTag);
  });
}
PROFILING_TWIN(ncclSend);

Result ncclRecv(void* buffer, size_t count, Type type, int peer, Handle handle, Stream stream) {
  return message(handle, stream, [=](const Launch& launch) {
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
  return guarded([&] {
    return Batch::submit({[op, comm = Communicator::find(handle)](Batch&) {
      check(convoke_op_destroy(comm->inner(), op_of(op)));
    }});
  });
}
PROFILING_TWIN(ncclRedOpDestroy);

}  // extern "C"
}  // namespace convoke::nccl
