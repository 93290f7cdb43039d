#include "bench/collectives.hpp"

#include <array>

#include "base/error.hpp"

namespace convoke::tool {
namespace {

convoke_status allreduce(const Arguments& a) {
  return convoke_allreduce(a.comm, a.send, a.recv, a.count, a.dtype, a.op, a.options);
}
convoke_status reduce(const Arguments& a) {
  return convoke_reduce(a.comm, a.send, a.recv, a.count, a.dtype, a.op, a.root, a.options);
}
convoke_status scan(const Arguments& a) {
  return convoke_scan(a.comm, a.send, a.recv, a.count, a.dtype, a.op, a.options);
}
convoke_status broadcast(const Arguments& a) {
  return convoke_broadcast(a.comm, a.recv, a.count, a.dtype, a.root, a.options);
}
convoke_status reduce_scatter(const Arguments& a) {
  return convoke_reduce_scatter(a.comm, a.send, a.recv, a.count, a.dtype, a.op, a.options);
}
convoke_status reduce_scatterv(const Arguments& a) {
  return convoke_reduce_scatterv(a.comm, a.send, a.counts, nullptr, a.recv, a.dtype, a.op,
                                 a.options);
}
convoke_status allgather(const Arguments& a) {
  return convoke_allgather(a.comm, a.send, a.recv, a.count, a.dtype, a.options);
}
convoke_status allgatherv(const Arguments& a) {
  return convoke_allgatherv(a.comm, a.send, a.recv, a.counts, nullptr, a.dtype, a.options);
}
convoke_status gather(const Arguments& a) {
  return convoke_gather(a.comm, a.send, a.recv, a.count, a.dtype, a.root, a.options);
}
convoke_status gatherv(const Arguments& a) {
  return convoke_gatherv(a.comm, a.send, a.count, a.recv, a.counts, nullptr, a.dtype, a.root,
                         a.options);
}
convoke_status scatter(const Arguments& a) {
  return convoke_scatter(a.comm, a.send, a.recv, a.count, a.dtype, a.root, a.options);
}
convoke_status scatterv(const Arguments& a) {
  return convoke_scatterv(a.comm, a.send, a.counts, nullptr, a.recv, a.count, a.dtype, a.root,
                          a.options);
}
convoke_status alltoall(const Arguments& a) {
  return convoke_alltoall(a.comm, a.send, a.recv, a.count, a.dtype, a.options);
}
convoke_status alltoallv(const Arguments& a) {
  return convoke_alltoallv(a.comm, a.send, a.counts, nullptr, a.recv, a.counts, nullptr, a.dtype,
                           a.options);
}
convoke_status barrier(const Arguments& a) { return convoke_barrier(a.comm, a.options); }

double once(double /*ranks*/) { return 1; }
double all_but_one(double ranks) { return (ranks - 1) / ranks; }
double twice_all_but_one(double ranks) { return 2 * all_but_one(ranks); }

constexpr auto kCollectives = std::to_array<Collective>({
    {"allreduce", Source::all_reduced, 0, twice_all_but_one, allreduce},
    {"reduce", Source::all_reduced, kOnlyRootReceives, once, reduce},
    {"scan", Source::prefix_reduced, 0, once, scan},
    {"broadcast", Source::root, kOnlyInPlace, once, broadcast},
    {"reduce_scatter", Source::all_reduced, kSendsBlocks, all_but_one, reduce_scatter},
    {"reduce_scatterv", Source::all_reduced, kSendsBlocks, all_but_one, reduce_scatterv},
    {"allgather", Source::rank_of_block, kReceivesBlocks, all_but_one, allgather},
    {"allgatherv", Source::rank_of_block, kReceivesBlocks, all_but_one, allgatherv},
    {"gather", Source::rank_of_block, kReceivesBlocks | kOnlyRootReceives, all_but_one, gather},
    {"gatherv", Source::rank_of_block, kReceivesBlocks | kOnlyRootReceives, all_but_one, gatherv},
    {"scatter", Source::root, kSendsBlocks, all_but_one, scatter},
    {"scatterv", Source::root, kSendsBlocks, all_but_one, scatterv},
    {"alltoall", Source::rank_of_block, kSendsBlocks | kReceivesBlocks, all_but_one, alltoall},
    {"alltoallv", Source::rank_of_block, kSendsBlocks | kReceivesBlocks | kNeverInPlace,
     all_but_one, alltoallv},
    {"barrier", Source::nobody, kOnlyInPlace, once, barrier},
});

}  // namespace

std::span<const Collective> collectives() { return kCollectives; }

const Collective& find_collective(std::string_view name) {
  for (const Collective& collective : kCollectives) {
    if (collective.name == name) return collective;
  }
  refuse("there is no collective named '{}'", name);
}

}  // namespace convoke::tool
