// The C ABI: collectives, sends and receives.
#include "handles.hpp"

using namespace convoke;
using namespace convoke::abi;

namespace {

convoke_status collective(convoke_comm* comm, const CollectiveArguments& arguments,
                          const convoke_options* options) {
  return take_turn(comm, arguments.operation, options, [&](Communicator& communicator) {
    Options parsed(options, Options::kTakesStream);
    parsed.hand_back(communicator.collective(arguments, parsed));
  });
}

convoke_status message(convoke_comm* comm, const MessageArguments& arguments,
                       const convoke_options* options) {
  return guarded(comm, options, [&] {
    Options parsed(options, Options::kTakesStream);
    if (const convoke_envelope* envelope = arguments.envelope) {
      constexpr size_t kFirstVersion = offsetof(convoke_envelope, count) + sizeof(size_t);
      if (read_struct(envelope, 0, "envelope").struct_size < kFirstVersion) {
        refuse("the struct_size of envelope is too small; start from CONVOKE_ENVELOPE_INIT");
      }
    }
    parsed.hand_back(communicator_of(comm).message(arguments, parsed));
  });
}

}  // namespace

convoke_status convoke_barrier(convoke_comm* comm, const convoke_options* options) {
  return collective(comm, {Operation::barrier}, options);
}

convoke_status convoke_broadcast(convoke_comm* comm, void* buffer, size_t count,
                                 convoke_dtype dtype, int root, const convoke_options* options) {
  return collective(comm, {Operation::broadcast, {buffer}, {buffer}, count, dtype, 0, root},
                    options);
}

convoke_status convoke_allreduce(convoke_comm* comm, const void* send, void* recv, size_t count,
                                 convoke_dtype dtype, convoke_op op,
                                 const convoke_options* options) {
  return collective(comm, {Operation::allreduce, {send}, {recv}, count, dtype, op}, options);
}

convoke_status convoke_reduce(convoke_comm* comm, const void* send, void* recv, size_t count,
                              convoke_dtype dtype, convoke_op op, int root,
                              const convoke_options* options) {
  return collective(comm, {Operation::reduce, {send}, {recv}, count, dtype, op, root}, options);
}

convoke_status convoke_scan(convoke_comm* comm, const void* send, void* recv, size_t count,
                            convoke_dtype dtype, convoke_op op, const convoke_options* options) {
  return collective(comm, {Operation::scan, {send}, {recv}, count, dtype, op}, options);
}

convoke_status convoke_reduce_scatter(convoke_comm* comm, const void* send, void* recv,
                                      size_t count, convoke_dtype dtype, convoke_op op,
                                      const convoke_options* options) {
  return collective(comm, {Operation::reduce_scatter, {send}, {recv}, count, dtype, op}, options);
}

convoke_status convoke_reduce_scatterv(convoke_comm* comm, const void* send, const size_t* counts,
                                       const size_t* offsets, void* recv, convoke_dtype dtype,
                                       convoke_op op, const convoke_options* options) {
  return collective(
      comm, {Operation::reduce_scatterv, {send, counts, offsets}, {recv}, 0, dtype, op}, options);
}

convoke_status convoke_allgather(convoke_comm* comm, const void* send, void* recv, size_t count,
                                 convoke_dtype dtype, const convoke_options* options) {
  return collective(comm, {Operation::allgather, {send}, {recv}, count, dtype}, options);
}

convoke_status convoke_allgatherv(convoke_comm* comm, const void* send, void* recv,
                                  const size_t* counts, const size_t* offsets, convoke_dtype dtype,
                                  const convoke_options* options) {
  return collective(comm, {Operation::allgatherv, {send}, {recv, counts, offsets}, 0, dtype},
                    options);
}

convoke_status convoke_gather(convoke_comm* comm, const void* send, void* recv, size_t count,
                              convoke_dtype dtype, int root, const convoke_options* options) {
  return collective(comm, {Operation::gather, {send}, {recv}, count, dtype, 0, root}, options);
}

convoke_status convoke_gatherv(convoke_comm* comm, const void* send, size_t send_count, void* recv,
                               const size_t* counts, const size_t* offsets, convoke_dtype dtype,
                               int root, const convoke_options* options) {
  return collective(
      comm, {Operation::gatherv, {send}, {recv, counts, offsets}, send_count, dtype, 0, root},
      options);
}

convoke_status convoke_scatter(convoke_comm* comm, const void* send, void* recv, size_t count,
                               convoke_dtype dtype, int root, const convoke_options* options) {
  return collective(comm, {Operation::scatter, {send}, {recv}, count, dtype, 0, root}, options);
}

convoke_status convoke_scatterv(convoke_comm* comm, const void* send, const size_t* counts,
                                const size_t* offsets, void* recv, size_t recv_count,
                                convoke_dtype dtype, int root, const convoke_options* options) {
  return collective(
      comm, {Operation::scatterv, {send, counts, offsets}, {recv}, recv_count, dtype, 0, root},
      options);
}

convoke_status convoke_alltoall(convoke_comm* comm, const void* send, void* recv, size_t count,
                                convoke_dtype dtype, const convoke_options* options) {
  return collective(comm, {Operation::alltoall, {send}, {recv}, count, dtype}, options);
}

convoke_status convoke_alltoallv(convoke_comm* comm, const void* send, const size_t* send_counts,
                                 const size_t* send_offsets, void* recv, const size_t* recv_counts,
                                 const size_t* recv_offsets, convoke_dtype dtype,
                                 const convoke_options* options) {
  const BufferArguments input{send, send_counts, send_offsets};
  const BufferArguments output{recv, recv_counts, recv_offsets};
  return collective(comm, {Operation::alltoallv, input, output, 0, dtype}, options);
}

convoke_status convoke_send(convoke_comm* comm, const void* buffer, size_t count,
                            convoke_dtype dtype, int destination, int tag,
                            const convoke_options* options) {
  return message(comm, {Operation::send, buffer, count, dtype, destination, tag}, options);
}

convoke_status convoke_recv(convoke_comm* comm, void* buffer, size_t count, convoke_dtype dtype,
                            int source, int tag, convoke_envelope* envelope,
                            const convoke_options* options) {
  return message(comm, {Operation::recv, buffer, count, dtype, source, tag, envelope}, options);
}
