// Open MPI and MPICH. Their default error handler ends the job.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <vector>

#include "library.hpp"

namespace library {
namespace {

int ranks = 0;
std::vector<MPI_Request> messages;

int count_of(std::span<const float> values) { return static_cast<int>(values.size()); }

}  // namespace

Place start() {
  MPI_Init(nullptr, nullptr);
  Place place{};
  MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &place.size);
  ranks = place.size;
  return place;
}

void stop() { MPI_Finalize(); }

float* allocate(size_t count) {
  float* memory = nullptr;
  MPI_Alloc_mem(static_cast<MPI_Aint>(count * sizeof(float)), MPI_INFO_NULL, &memory);
  return memory;
}

void allreduce_sum(std::span<float> values) {
  MPI_Allreduce(MPI_IN_PLACE, values.data(), count_of(values), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void reduce_scatter_sum(std::span<const float> send, std::span<float> recv) {
  MPI_Reduce_scatter_block(send.data(), recv.data(), count_of(recv), MPI_FLOAT, MPI_SUM,
                           MPI_COMM_WORLD);
}

void allgather(std::span<const float> send, std::span<float> recv) {
  MPI_Allgather(send.data(), count_of(send), MPI_FLOAT, recv.data(), count_of(send), MPI_FLOAT,
                MPI_COMM_WORLD);
}

void alltoall(std::span<const float> send, std::span<float> recv) {
  const int block = count_of(send) / ranks;
  MPI_Alltoall(send.data(), block, MPI_FLOAT, recv.data(), block, MPI_FLOAT, MPI_COMM_WORLD);
}

void broadcast(std::span<float> values, int root) {
  MPI_Bcast(values.data(), count_of(values), MPI_FLOAT, root, MPI_COMM_WORLD);
}

void start_send(const float& value, int to, int tag) {
  MPI_Isend(&value, 1, MPI_FLOAT, to, tag, MPI_COMM_WORLD, &messages.emplace_back());
}

void start_receive(float& value, int from, int tag) {
  MPI_Irecv(&value, 1, MPI_FLOAT, from, tag, MPI_COMM_WORLD, &messages.emplace_back());
}

void finish_messages() {
  MPI_Waitall(static_cast<int>(messages.size()), messages.data(), MPI_STATUSES_IGNORE);
  messages.clear();
}

void allreduce_max(std::span<double> values) {
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_MAX,
                MPI_COMM_WORLD);
}

}  // namespace library
