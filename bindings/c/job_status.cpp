// The C ABI: what `convoke status` shows.
#include "handles.hpp"
#include "status/verdict.hpp"

using namespace convoke;
using namespace convoke::abi;

struct convoke_job_status {
  explicit convoke_job_status(status::Report surveyed)
      : report(std::move(surveyed)), verdict(status::judge(report)) {
    for (const status::RankReport& rank : report.ranks) {
      rails.push_back(rank.sample ? status::rails_of(*rank.sample) : std::vector<status::Rail>());
    }
  }

  status::Report report;
  status::Verdict verdict;
  std::vector<std::vector<status::Rail>> rails;  // by rank
};

convoke_status convoke_job_status_create(const convoke_comm* comm, convoke_job_status** status) {
  return guarded(comm, [&] {
    required(status, "status") = nullptr;
    *status = new convoke_job_status(communicator_of(comm).job().survey());
  });
}

convoke_status convoke_job_status_destroy(convoke_job_status* status) {
  delete status;
  return CONVOKE_OK;
}

convoke_status convoke_job_status_verdict(const convoke_job_status* status,
                                          convoke_verdict* verdict) {
  return guarded(nullptr, [&] {
    const status::Verdict& found = required(status, "status").verdict;
    write_struct(verdict,
                 {.health = found.health,
                  .message = found.message.c_str(),
                  .job_name = status->report.job_name.c_str(),
                  .lost_share = found.lost_share,
                  .stragglers = found.stragglers.data(),
                  .straggler_count = found.stragglers.size(),
                  .waiting_for = found.waiting_for.data(),
                  .waiting_for_count = found.waiting_for.size(),
                  .host_name = found.interface.host_name.c_str(),
                  .interface_name = found.interface.name.c_str(),
                  .peer_host_name = found.peer_interface.host_name.c_str(),
                  .peer_interface_name = found.peer_interface.name.c_str(),
                  .rank_count = status->report.ranks.size()},
                 "verdict");
  });
}

convoke_status convoke_job_status_rank(const convoke_job_status* status, int rank,
                                       convoke_rank_status* figures) {
  return guarded(nullptr, [&] {
    check_rank("rank", rank, required(status, "status").report.size());
    const status::RankReport& found = status->report.ranks[rank];
    convoke_rank_status value{
        .state = found.state, .host_name = found.host_name.c_str(), .pid = found.pid, .call = ""};
    if (const auto& sample = found.sample) {
      value.flags = sample->is_in_call ? uint32_t{CONVOKE_RANK_IN_CALL} : 0;
      value.call = sample->call.c_str();
      value.stalled_seconds = seconds_in(sample->stalled_for);
      value.calls_per_second = sample->per_second(sample->calls);
      value.waiting_share = sample->waiting_share();
      value.computing_share = sample->computing_share();
      value.rail_count = status->rails[rank].size();
    }
    write_struct(figures, value, "figures");
  });
}

convoke_status convoke_job_status_rail(const convoke_job_status* status, int rank, int rail,
                                       convoke_rail_status* figures) {
  return guarded(nullptr, [&] {
    check_rank("rank", rank, required(status, "status").report.size());
    const std::vector<status::Rail>& rails = status->rails[rank];
    if (rail < 0 || rail >= std::ssize(rails)) {
      refuse("rail is {}, but the rail_count of rank {} is {}", rail, rank, rails.size());
    }
    const status::Rail& found = rails[rail];
    write_struct(figures,
                 {.transport = found.transport,
                  .interface_name = found.interface.c_str(),
                  .bits_per_second = found.bits_per_second,
                  .round_trip_seconds = seconds_in(found.round_trip),
                  .retransmitted_share = found.retransmitted_share},
                 "figures");
  });
}
