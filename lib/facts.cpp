#include "facts.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/wire.hpp"
#include "os/processors.hpp"

namespace convoke {
namespace {

struct Facts {
  explicit Facts(std::string_view bytes) {
    WireReader reader(bytes);
    settings = reader.get_string();
    host = reader.get<uint64_t>();
    quota.cpus = reader.get<uint32_t>();
    quota.cgroup = reader.get<uint64_t>();
    while (reader.remaining() > 0) cpus.push_back(reader.get<uint64_t>());
  }

  std::string_view settings;  // those that decide schedules
  uint64_t host = 0;
  os::CpuQuota quota;
  std::vector<uint64_t> cpus;
};

// One host's ranks, and the CPUs that they may use between them.
class HostLoad {
 public:
  void add(const Facts& rank) {
    ++ranks_;
    cpus_.resize(std::max(cpus_.size(), rank.cpus.size()));
    for (size_t word = 0; word < rank.cpus.size(); ++word) cpus_[word] |= rank.cpus[word];
    if (rank.quota.cpus != 0 && ++ranks_in_cgroup_[rank.quota.cgroup] > rank.quota.cpus) {
      over_quota_ = true;
    }
  }

  bool crowded() const {
    int cpus = 0;
    for (const uint64_t word : cpus_) cpus += std::popcount(word);
    return ranks_ > cpus || over_quota_;
  }

 private:
  int ranks_ = 0;
  std::vector<uint64_t> cpus_;
  std::map<uint64_t, uint32_t> ranks_in_cgroup_;
  bool over_quota_ = false;
};

void check_settings_agree(std::span<const Facts> facts) {
  std::map<std::string_view, int> votes;
  for (const Facts& rank : facts) ++votes[rank.settings];
  if (votes.size() == 1) return;

  const Facts& usual = *std::max_element(facts.begin(), facts.end(), [&](auto& a, auto& b) {
    return votes[a.settings] < votes[b.settings];
  });
  std::vector<int> odd;
  for (int rank = 0; rank < std::ssize(facts); ++rank) {
    if (facts[rank].settings != usual.settings) odd.push_back(rank);
  }
  throw Error(CONVOKE_ERROR_MISMATCH,
              text("settings that every rank must share differ on {}: {}, where the others have {}",
                   name_ranks(odd), facts[odd.front()].settings, usual.settings),
              odd);
}

}  // namespace

std::string gather_local_facts(const Settings& settings) {
  const os::CpuQuota quota = os::cpu_quota();
  WireWriter writer;
  writer.put_string(
      text("CONVOKE_EXACT={:d} CONVOKE_ALGORITHM={}", settings.exact, settings.algorithm));
  writer.put(os::host_identity()).put(quota.cpus).put(quota.cgroup);
  for (const uint64_t word : os::allowed_cpus()) writer.put(word);
  return writer.bytes();
}

SharedFacts::SharedFacts(std::span<const Member> members) {
  std::vector<Facts> facts;
  std::map<uint64_t, HostLoad> hosts;
  for (const Member& member : members) {
    const Facts& rank = facts.emplace_back(member.facts);
    hosts[rank.host].add(rank);
  }
  check_settings_agree(facts);
  for (size_t i = 0; i < members.size(); ++i) {
    members_.push_back({facts[i].host, members[i].transports.has(CONVOKE_TRANSPORT_SHM),
                        hosts[facts[i].host].crowded()});
  }
}

Layout SharedFacts::layout_of(std::span<const MemberId> group) const {
  Layout layout;
  std::map<uint64_t, int> host_numbers;
  for (const MemberId member : group) {
    const Place& place = members_[member];
    layout.host_of_rank.push_back(
        host_numbers.try_emplace(place.host, host_numbers.size()).first->second);
    layout.shared_memory = layout.shared_memory && place.shared_memory;
    layout.crowded = layout.crowded || place.crowded;
  }
  return layout;
}

}  // namespace convoke
