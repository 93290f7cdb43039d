// What each rank tells the others at creation, so that all can plan alike.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "algorithms/decision.hpp"
#include "rendezvous/group.hpp"
#include "settings/settings.hpp"

namespace convoke {

std::string gather_local_facts(const Settings& settings);

class SharedFacts {
 public:
  // Throws if ranks differ in a setting that they must share.
  explicit SharedFacts(std::span<const Member> members);

  Layout layout_of(std::span<const MemberId> group) const;

  // The job has more ranks on the member's host than CPUs for them.
  bool is_crowded(MemberId member) const { return members_[member].crowded; }

 private:
  struct Place {
    uint64_t host = 0;
    bool shared_memory = false;
    bool crowded = false;
  };

  std::vector<Place> members_;
};

}  // namespace convoke
