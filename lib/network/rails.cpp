#include "network/rails.hpp"

#include <algorithm>
#include <set>

#include "network/path_source.hpp"
#include "network/sockets.hpp"

namespace convoke::network {
namespace {

struct End {
  IpAddress address;
  Nic nic;
};

// An address that both hosts hold, such as docker0's, leads from neither to the other.
std::vector<End> payload_ends(const HostAddresses& host, const HostAddresses& other) {
  std::vector<End> ends;
  for (const auto& [address, nic] : host.nics) {
    if (nic.management || address.is_loopback() || other.nics.contains(address)) continue;
    ends.push_back({address, nic});
  }
  std::ranges::stable_sort(ends, {}, [](const End& end) { return end.nic.number; });
  return ends;
}

bool share_subnet(const End& a, const End& b) {
  return a.address.shares_prefix(b.address, std::max(a.nic.prefix_bits, b.nic.prefix_bits));
}

bool share_family(const End& a, const End& b) { return a.address.is_v4() == b.address.is_v4(); }

}  // namespace

RailEnds ends_of(int socket) { return {own_end(socket).address, peer_end(socket).address}; }

std::vector<RailEnds> pair_interfaces(const HostAddresses& own, const HostAddresses& peer,
                                      bool own_is_lower) {
  const HostAddresses& lower = own_is_lower ? own : peer;
  const HostAddresses& higher = own_is_lower ? peer : own;
  const std::vector<End> lower_ends = payload_ends(lower, higher);
  const std::vector<End> higher_ends = payload_ends(higher, lower);

  std::vector<RailEnds> rails;
  std::set<uint8_t> lower_taken;
  std::set<uint8_t> higher_taken;
  const auto pair_those_that = [&](auto suit, size_t most_taken) {
    for (const End& low : lower_ends) {
      for (const End& high : higher_ends) {
        const size_t taken =
            lower_taken.count(low.nic.number) + higher_taken.count(high.nic.number);
        if (taken > most_taken || !suit(low, high) || rails.size() + 1 == kMostRails) continue;
        lower_taken.insert(low.nic.number);
        higher_taken.insert(high.nic.number);
        rails.push_back(own_is_lower ? RailEnds{low.address, high.address}
                                     : RailEnds{high.address, low.address});
      }
    }
  };
  pair_those_that(share_subnet, 0);
  pair_those_that(share_subnet, 1);  // one fast interface may face several slow ones
  pair_those_that(share_family, 0);  // a router may join the rest
  return rails;
}

bool share_interfaces(const RailEnds& a, const RailEnds& b, const HostAddresses& own,
                      const HostAddresses& peer) {
  // An address that its host did not publish comes from NAT, and could stand for any interface.
  const auto may_share_nic = [](const HostAddresses& host, const IpAddress& x, const IpAddress& y) {
    return !host.nics.contains(x) || !host.nics.contains(y) ||
           host.nics.at(x).number == host.nics.at(y).number;
  };
  return may_share_nic(own, a.own, b.own) && may_share_nic(peer, a.peer, b.peer);
}

}  // namespace convoke::network
