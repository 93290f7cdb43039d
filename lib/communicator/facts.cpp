#include "communicator/facts.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/aligned_buffer.hpp"
#include "base/wire.hpp"
#include "memory/vendor.hpp"
#include "network/interfaces.hpp"
#include "os/processors.hpp"
#include "topology/placement.hpp"

namespace convoke {
namespace {

constexpr int32_t kNotListed = -1;

struct Facts {
  explicit Facts(const MemberFacts& encoded) {
    WireReader reader(encoded.of_host);
    settings = reader.get_string();
    host = reader.get<uint64_t>();
    listed_host = reader.get<int32_t>();
    private_cache_bytes = reader.get<uint64_t>();
    may_have_gpus = reader.get<uint8_t>() != 0;
    bits_per_second = reader.get<uint64_t>();

    reader = WireReader(encoded.of_rank);
    numa_node = reader.get<int32_t>();
    quota.cpus = reader.get<uint32_t>();
    quota.cgroup = reader.get<uint64_t>();
    tuning = reader.get_string();
    while (reader.remaining() > 0) cpus.push_back(reader.get<uint64_t>());
  }

  std::string_view settings;  // those that decide schedules
  uint64_t host = 0;
  int listed_host = kNotListed;  // in the cluster file
  int numa_node = -1;
  uint64_t private_cache_bytes;
  bool may_have_gpus = false;
  os::CpuQuota quota;
  uint64_t bits_per_second = 0;  // of its host's NICs; 0: unknown
  std::string_view tuning;       // only rank 0 sends it
  std::vector<uint64_t> cpus;
};

// One host's ranks, and the CPUs that they may use between them.
class HostLoad {
 public:
  void add(const Facts& rank) {
    ++ranks_;
    cpus_.resize(std::max(cpus_.size(), rank.cpus.size()));
    for (size_t word = 0; word < rank.cpus.size(); ++word) cpus_[word] |= rank.cpus[word];
    if (rank.quota.cpus == 0) return;
    const size_t in_cgroup = ++ranks_in_cgroup_[rank.quota.cgroup];
    most_per_quota_ = std::max(most_per_quota_, divide_rounding_up(in_cgroup, rank.quota.cpus));
  }

  int ranks_per_cpu() const {
    size_t cpus = 0;
    for (const uint64_t word : cpus_) cpus += std::popcount(word);
    const size_t per_cpu = divide_rounding_up(ranks_, std::max<size_t>(cpus, 1));
    return static_cast<int>(std::max(per_cpu, most_per_quota_));
  }

 private:
  size_t ranks_ = 0;
  std::vector<uint64_t> cpus_;
  std::map<uint64_t, uint32_t> ranks_in_cgroup_;
  size_t most_per_quota_ = 1;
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

// The error also names hosts of the file that have no rank, since one may be a misspelling.
void check_hosts_are_listed(std::span<const Member> members, std::span<const Facts> facts,
                            const ClusterFile& cluster, std::string_view path) {
  if (cluster.hosts.empty()) return;
  std::vector<int> strangers;
  std::vector<bool> has_ranks(cluster.hosts.size());
  for (int rank = 0; rank < std::ssize(facts); ++rank) {
    if (static_cast<size_t>(facts[rank].listed_host) < has_ranks.size()) {
      has_ranks[facts[rank].listed_host] = true;
    } else {
      strangers.push_back(rank);
    }
  }
  if (strangers.empty()) return;

  constexpr int kMostNamed = 8;
  std::string idle;
  for (int host = 0, named = 0; host < std::ssize(has_ranks) && named <= kMostNamed; ++host) {
    if (has_ranks[host]) continue;
    idle += named == 0 ? "; it names these hosts, which have no rank: " : ", ";
    idle += ++named <= kMostNamed ? text("'{}'", cluster.hosts[host]) : "and more";
  }
  throw Error(CONVOKE_ERROR_INVALID_ARGUMENT,
              text("cluster file {}, at its hosts: rank {} runs on '{}', which is not listed{}",
                   path, strangers.front(), members[strangers.front()].host_name, idle),
              strangers);
}

int32_t own_listed_host(const ClusterFile& cluster) {
  return cluster.find_host(os::host_name()).value_or(kNotListed);
}

}  // namespace

MemberFacts gather_local_facts(const Settings& settings, const JoinOptions& options,
                               const ClusterFile& cluster) {
  std::string shared =
      text("CONVOKE_EXACT={:d} CONVOKE_ALGORITHM={}", settings.exact, settings.algorithm);
  if (!options.authenticates) shared += " CONVOKE_AUTHENTICATION=off";
  if (options.encryption == Encryption::always) shared += " CONVOKE_ENCRYPTION=always";
  if (options.encryption == Encryption::off) shared += " CONVOKE_ENCRYPTION=off";
  if (!settings.topology_file.empty()) {
    shared += text(" CONVOKE_TOPOLOGY=(a file whose content hashes to {:016x})",
                   mix(0, to_json(cluster)));
  }
  const os::CpuQuota quota = os::cpu_quota();
  WireWriter host;
  host.put_string(shared).put(os::host_identity()).put(own_listed_host(cluster));
  host.put(topology::cache_sizes().private_bytes).put<uint8_t>(may_have_gpu_driver());
  host.put(network::host_speed(options));

  WireWriter rank;
  rank.put<int32_t>(topology::confined_numa_node()).put(quota.cpus).put(quota.cgroup);
  rank.put_string(options.rank == 0 ? encode(Tuning()) : "");
  for (const uint64_t word : os::allowed_cpus()) rank.put(word);
  return {host.bytes(), rank.bytes()};
}

SharedFacts::SharedFacts(std::span<const Member> members, const Settings& settings,
                         ClusterFile cluster)
    : cluster_(std::move(cluster)) {
  std::vector<Facts> facts;
  std::map<uint64_t, HostLoad> hosts;
  for (const Member& member : members) {
    const Facts& rank = facts.emplace_back(member.facts);
    hosts[rank.host].add(rank);
  }
  check_settings_agree(facts);
  check_hosts_are_listed(members, facts, cluster_, settings.topology_file);
  tuning_ = decode_tuning(facts.front().tuning);
  for (size_t i = 0; i < members.size(); ++i) {
    members_.push_back({.host = facts[i].host,
                        .listed_host = facts[i].listed_host,
                        .numa_node = facts[i].numa_node,
                        .private_cache_bytes = facts[i].private_cache_bytes,
                        .shared_memory = members[i].transports.has(CONVOKE_TRANSPORT_SHM),
                        .ranks_per_cpu = hosts[facts[i].host].ranks_per_cpu(),
                        .may_have_gpus = facts[i].may_have_gpus,
                        .rdma = members[i].transports.has_rdma(),
                        .bits_per_second = facts[i].bits_per_second});
  }
}

Layout SharedFacts::layout_of(std::span<const MemberId> group) const {
  Layout layout{.nic_bits_per_second = UINT64_MAX,
                .tuning = tuning_,
                .private_cache_bytes = UINT64_MAX,
                .rdma = true,
                .all_may_have_gpus = true};
  std::map<uint64_t, int> host_numbers;
  std::vector<int> listed_hosts;
  for (const MemberId member : group) {
    const Place& place = members_[member];
    layout.host_of_rank.push_back(
        host_numbers.try_emplace(place.host, host_numbers.size()).first->second);
    layout.numa_node_of_rank.push_back(place.numa_node);
    listed_hosts.push_back(place.listed_host);
    layout.private_cache_bytes = std::min(layout.private_cache_bytes, place.private_cache_bytes);
    layout.shared_memory = layout.shared_memory && place.shared_memory;
    layout.ranks_per_cpu = std::max(layout.ranks_per_cpu, place.ranks_per_cpu);
    layout.all_may_have_gpus = layout.all_may_have_gpus && place.may_have_gpus;
    layout.rdma = layout.rdma && place.rdma;
    layout.nic_bits_per_second = std::min(layout.nic_bits_per_second, place.bits_per_second);
  }
  layout.place_in(cluster_, listed_hosts);
  return layout;
}

}  // namespace convoke
