// What each rank tells the others at creation, so that all can plan alike.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "algorithms/layout.hpp"
#include "membership/group.hpp"
#include "settings/settings.hpp"

namespace convoke {

// `options` are those that the rank joins with. `cluster` is the file that the settings name, or
// else empty.
MemberFacts gather_local_facts(const Settings& settings, const JoinOptions& options,
                               const ClusterFile& cluster);

class SharedFacts {
 public:
  // Throws if ranks differ in a setting that they must share, or the file lacks a rank's host.
  SharedFacts(std::span<const Member> members, const Settings& settings, ClusterFile cluster);

  Layout layout_of(std::span<const MemberId> group) const;

  // The job has more ranks on the member's host than CPUs for them.
  bool is_oversubscribed(MemberId member) const { return members_[member].ranks_per_cpu > 1; }

 private:
  struct Place {
    uint64_t host = 0;
    int listed_host = 0;
    int numa_node = -1;
    uint64_t private_cache_bytes;
    bool shared_memory = false;
    int ranks_per_cpu = 1;
    bool may_have_gpus = false;
    bool rdma = false;
    uint64_t bits_per_second = 0;
  };

  ClusterFile cluster_;
  Tuning tuning_;
  std::vector<Place> members_;
};

}  // namespace convoke
