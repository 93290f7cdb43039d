// The status of a whole job: every rank's sample, and the figures that are derived from them.
#pragma once

#include <optional>

#include "status/sample.hpp"

namespace convoke::status {

struct RankReport {
  void fields(auto& io) { io(host_name, pid, state, sample); }

  bool is_silent() const {
    return state == CONVOKE_RANK_STOPPED || state == CONVOKE_RANK_UNREACHABLE;
  }

  std::string host_name;
  int pid = 0;
  convoke_rank_state state = CONVOKE_RANK_RUNNING;
  std::optional<Sample> sample;  // if it is running
};

struct Report {
  void fields(auto& io) { io(job_name, ranks); }

  int size() const { return static_cast<int>(ranks.size()); }
  bool has_rank(int rank) const { return rank >= 0 && rank < size(); }

  // Null unless the rank exists and has answered.
  const Sample* sample_of(int rank) const {
    return has_rank(rank) && ranks[rank].sample ? &*ranks[rank].sample : nullptr;
  }

  // "rank 5 (node-b, pid 4121)", "rank 5 (node-b, pid 4121) and 3 more".
  std::string name(std::span<const int> listed) const;

  // The median of the ranks that have answered.
  double typical_waiting_share() const;

  std::string job_name;
  std::vector<RankReport> ranks;
};

// Changes a silent rank from stopped to unreachable if its whole host is silent.
void mark_unreachable(Report& report);

struct Rail {
  convoke_transport transport = CONVOKE_TRANSPORT_NONE;
  std::string interface;  // this and the last two are set only for TCP between hosts
  double bits_per_second = 0;
  Duration round_trip{};
  double retransmitted_share = 0;
};

std::vector<Rail> rails_of(const Sample& sample);

// Of an even number of values, the lower middle one. 0 if there are none.
double median(std::vector<double> values);

}  // namespace convoke::status
