#include "probe/gather.hpp"

#include <sys/resource.h>

#include <bit>

#include "base/serialize.hpp"
#include "handles.hpp"
#include "network/interfaces.hpp"
#include "os/nic_state.hpp"
#include "os/small_file.hpp"
#include "probe/cipher.hpp"
#include "topology/discovery.hpp"
#include "topology/placement.hpp"

namespace convoke::tool::probe {
namespace {

template <class T>
std::string to_bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::vector<T> from_bytes(const std::string& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

std::string subnet_of(const network::InterfaceAddress& interface) {
  network::IpAddress base = interface.address;
  int length = 0;
  for (size_t i = base.is_v4() ? 12 : 0; i < base.bytes.size(); ++i) {
    base.bytes[i] &= interface.netmask.bytes[i];
    length += std::popcount(interface.netmask.bytes[i]);
  }
  return text("{}/{}", base.to_string(), length);
}

// The rate that the TCP transport has measured for the rail. A very slow rail may still be in its
// first measurement, so its counters are used instead. 0 if neither says anything yet.
double bytes_per_second(const network::PathReading& path) {
  if (path.bytes_per_second > 0) return path.bytes_per_second;
  const network::PathCounters& sent = path.counters;
  return sent.backlogged > network::PathMeters::kSampleInterval
             ? sent.bytes / seconds_in(sent.backlogged)
             : 0;
}

Rank this_rank() {
  Rank rank{.kernel = os::small_file("/proc/sys/kernel/random/boot_id"),
            .has_rdma = os::has_rdma_device(),
            .cipher_bits_per_second = cipher_bits_per_second()};
  const std::vector<int> cpus = topology::allowed_cpus();
  for (const topology::Part& part : topology::this_machine().parts) {
    rank.has_rdma |= part.rdma;
    const bool is_usable = std::ranges::find_first_of(part.cpus, cpus) != part.cpus.end();
    if (part.kind == CONVOKE_PART_CORE && is_usable) rank.cores.push_back(part.cpus.front());
  }
  std::ranges::sort(rank.cores);
  if (rlimit limit = {}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    rank.memlock_bytes = limit.rlim_cur;
  }
  for (const network::InterfaceAddress& interface : network::list_interfaces()) {
    if (interface.address.is_loopback()) continue;
    const os::NicState state = os::nic_state(interface.name);
    rank.interfaces.push_back({interface.name, interface.address.to_string(), subnet_of(interface),
                               state.mtu, state.is_virtual ? 0 : state.bits_per_second});
  }
  return rank;
}

std::string encode(const Rank& rank) {
  return serialize(rank.kernel, rank.has_rdma, rank.memlock_bytes,
                   static_cast<uint64_t>(rank.cipher_bits_per_second), rank.cores, rank.interfaces);
}

void decode(WireReader& reader, Rank& rank) {
  uint64_t cipher_bits_per_second = 0;
  FieldReader(reader, PlainSchema())(rank.kernel, rank.has_rdma, rank.memlock_bytes,
                                     cipher_bits_per_second, rank.cores, rank.interfaces);
  rank.cipher_bits_per_second = static_cast<double>(cipher_bits_per_second);
}

}  // namespace

std::vector<Rank> list_ranks(convoke_comm* comm) {
  std::vector<Rank> ranks;
  for (int number = 0; number < convoke_comm_size(comm); ++number) {
    convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
    require(convoke_comm_peer_info(comm, number, &peer));
    ranks.push_back({peer.host, peer.host_name, peer.numa_node});
  }
  return ranks;
}

void gather_ranks(const Team& team, std::vector<Rank>& ranks) {
  const std::string bytes = team.gather(encode(this_rank()));
  if (bytes.empty()) return;
  WireReader reader(bytes);
  for (Rank& rank : ranks) decode(reader, rank);
}

std::vector<Link> gather_links(const Team& team, const std::vector<Link>& own) {
  std::vector<Link> links = from_bytes<Link>(team.gather(to_bytes(own)));
  std::ranges::sort(links, {}, &Link::ranks);
  return links;
}

std::vector<Rail> gather_rails(const Team& team) {
  WireWriter writer;
  for (const auto& [ends, path] : abi::communicator_of(team.comm()).job().read_paths()) {
    writer.put(team.rank())
        .put(path.peer)
        .put_string(path.interface)
        .put_string(ends.peer.to_string());
    writer.put(static_cast<uint64_t>(8 * bytes_per_second(path)));
  }
  const std::string bytes = team.gather(writer.bytes());
  std::vector<Rail> rails;
  for (WireReader reader(bytes); reader.remaining() > 0;) {
    rails.push_back({reader.get<int>(), reader.get<int>(), std::string(reader.get_string()),
                     std::string(reader.get_string()),
                     static_cast<double>(reader.get<uint64_t>())});
  }
  return rails;
}

std::vector<Pair> unite_pairs(const Team& team, const std::vector<Pair>& own) {
  std::vector<Pair> pairs = from_bytes<Pair>(team.broadcast(team.gather(to_bytes(own))));
  std::ranges::sort(pairs);
  pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
  return pairs;
}

bool broadcast_flag(const Team& team, bool flag) {
  return !team.broadcast(flag ? "y" : "").empty();
}

void broadcast_sites(const Team& team, std::vector<Rank>& ranks) {
  std::vector<int> sites(ranks.size());
  std::ranges::transform(ranks, sites.begin(), &Rank::site);
  sites = from_bytes<int>(team.broadcast(to_bytes(sites)));
  for (size_t rank = 0; rank < ranks.size(); ++rank) ranks[rank].site = sites[rank];
}

}  // namespace convoke::tool::probe
