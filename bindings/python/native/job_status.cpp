// A job's status, as the tuples from which _status.py makes its classes.
#include <nanobind/stl/vector.h>

#include <cstring>
#include <vector>

#include "handles.hpp"

namespace convoke::python {
namespace {

// A name need not be UTF-8.
nb::str decoded(const char* words) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(words, static_cast<Py_ssize_t>(std::strlen(words)), "replace"));
}

nb::tuple describe_rank(const convoke_job_status* status, int number) {
  convoke_rank_status rank = CONVOKE_RANK_STATUS_INIT;
  check(convoke_job_status_rank(status, number, &rank));
  nb::list rails;
  for (int index = 0; index < static_cast<int>(rank.rail_count); ++index) {
    convoke_rail_status rail = CONVOKE_RAIL_STATUS_INIT;
    check(convoke_job_status_rail(status, number, index, &rail));
    rails.append(nb::make_tuple(static_cast<int>(rail.transport), decoded(rail.interface_name),
                                rail.bits_per_second, rail.round_trip_seconds,
                                rail.retransmitted_share));
  }
  return nb::make_tuple(static_cast<int>(rank.state), rails, decoded(rank.host_name), rank.pid,
                        decoded(rank.call), (rank.flags & CONVOKE_RANK_IN_CALL) != 0,
                        rank.stalled_seconds, rank.calls_per_second, rank.waiting_share,
                        rank.computing_share);
}

nb::tuple job_status(const Comm& comm) {
  const auto handle = comm.share();
  convoke_job_status* made = nullptr;
  check(without_gil([&] { return convoke_job_status_create(handle.get(), &made); }));
  const std::shared_ptr<convoke_job_status> status(made, convoke_job_status_destroy);

  convoke_verdict verdict = CONVOKE_VERDICT_INIT;
  check(convoke_job_status_verdict(made, &verdict));
  nb::list ranks;
  for (int rank = 0; rank < static_cast<int>(verdict.rank_count); ++rank)
    ranks.append(describe_rank(made, rank));
  nb::list interfaces;
  for (const auto& [host, name] :
       {std::pair(verdict.host_name, verdict.interface_name),
        std::pair(verdict.peer_host_name, verdict.peer_interface_name)}) {
    if (*name != 0) interfaces.append(nb::make_tuple(decoded(host), decoded(name)));
  }
  return nb::make_tuple(
      static_cast<int>(verdict.health), ranks, decoded(verdict.message), decoded(verdict.job_name),
      verdict.lost_share,
      std::vector(verdict.stragglers, verdict.stragglers + verdict.straggler_count),
      std::vector(verdict.waiting_for, verdict.waiting_for + verdict.waiting_for_count),
      interfaces);
}

}  // namespace

void bind_job_status(nb::module_& module) { module.def("job_status", job_status); }

}  // namespace convoke::python
