#include "probe/census.hpp"

#include <sys/resource.h>

#include <bit>
#include <numeric>
#include <span>

#include "base/wire.hpp"
#include "comm.hpp"
#include "network/interfaces.hpp"
#include "os/nic_state.hpp"
#include "os/small_file.hpp"
#include "probe/cipher.hpp"
#include "topology/discovery.hpp"
#include "topology/placement.hpp"

namespace convoke::tool::probe {
namespace {

// Every rank's values, end to end.
template <class T>
std::vector<T> gather(convoke_comm* comm, std::span<const T> own) {
  const size_t bytes = own.size_bytes();
  std::vector<size_t> sizes(convoke_comm_size(comm));
  require(convoke_gather(comm, &bytes, sizes.data(), 1, CONVOKE_UINT64, 0, nullptr));
  std::vector<T> all(std::accumulate(sizes.begin(), sizes.end(), size_t{0}) / sizeof(T));
  require(convoke_gatherv(comm, own.data(), bytes, all.data(), sizes.data(), nullptr, CONVOKE_UINT8,
                          0, nullptr));
  return all;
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
  WireWriter writer;
  writer.put_string(rank.kernel).put<uint8_t>(rank.has_rdma).put(rank.memlock_bytes);
  writer.put(static_cast<uint64_t>(rank.cipher_bits_per_second));
  writer.put<uint32_t>(rank.cores.size());
  for (const int core : rank.cores) writer.put(core);
  writer.put<uint32_t>(rank.interfaces.size());
  for (const auto& [name, address, subnet, mtu, bits_per_second] : rank.interfaces) {
    writer.put_string(name).put_string(address).put_string(subnet).put(mtu).put(bits_per_second);
  }
  return writer.bytes();
}

void decode(WireReader& reader, Rank& rank) {
  const auto get_string = [&reader] { return std::string(reader.get_string()); };
  rank.kernel = get_string();
  rank.has_rdma = reader.get<uint8_t>() != 0;
  rank.memlock_bytes = reader.get<uint64_t>();
  rank.cipher_bits_per_second = static_cast<double>(reader.get<uint64_t>());
  for (auto left = reader.get<uint32_t>(); left > 0; --left)
    rank.cores.push_back(reader.get<int>());
  for (auto left = reader.get<uint32_t>(); left > 0; --left) {
    rank.interfaces.push_back(
        {get_string(), get_string(), get_string(), reader.get<uint32_t>(), reader.get<uint64_t>()});
  }
}

}  // namespace

std::vector<Rank> gather_ranks(convoke_comm* comm) {
  const std::vector<char> bytes = gather<char>(comm, encode(this_rank()));
  WireReader reader({bytes.data(), bytes.size()});
  std::vector<Rank> ranks;
  for (int number = 0; number < convoke_comm_size(comm); ++number) {
    convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
    require(convoke_comm_peer_info(comm, number, &peer));
    ranks.push_back({peer.host, peer.host_name, peer.numa_node});
    if (!bytes.empty()) decode(reader, ranks.back());
  }
  return ranks;
}

std::vector<Link> gather_links(convoke_comm* comm, const std::vector<Link>& own) {
  std::vector<Link> links = gather<Link>(comm, own);
  std::ranges::sort(links, {}, &Link::ranks);
  return links;
}

bool broadcast_flag(convoke_comm* comm, bool flag) {
  uint8_t byte = flag;
  require(convoke_broadcast(comm, &byte, 1, CONVOKE_UINT8, 0, nullptr));
  return byte != 0;
}

std::vector<Pair> broadcast_pairs(convoke_comm* comm, std::vector<Pair> pairs) {
  uint64_t count = pairs.size();
  require(convoke_broadcast(comm, &count, 1, CONVOKE_UINT64, 0, nullptr));
  pairs.resize(count);
  require(convoke_broadcast(comm, pairs.data(), 2 * count, CONVOKE_INT32, 0, nullptr));
  return pairs;
}

void broadcast_sites(convoke_comm* comm, std::vector<Rank>& ranks) {
  std::vector<int32_t> sites(ranks.size());
  std::ranges::transform(ranks, sites.begin(), &Rank::site);
  require(convoke_broadcast(comm, sites.data(), sites.size(), CONVOKE_INT32, 0, nullptr));
  for (size_t rank = 0; rank < ranks.size(); ++rank) ranks[rank].site = sites[rank];
}

}  // namespace convoke::tool::probe
