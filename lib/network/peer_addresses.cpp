#include "network/peer_addresses.hpp"

namespace convoke::network {

AddressEntry encode_peer(const PeerAddresses& peer) {
  const Member& member = peer.member;
  return {
      serialize(member.host_name, member.transports.bits, member.facts.of_host, *peer.host),
      serialize(member.pid, member.facts.of_rank, peer.local_name, peer.port, peer.meeting_key)};
}

PeerAddresses PeerDecoder::decode(const AddressEntry& entry, int rank) try {
  PeerAddresses& shared = by_host_[entry.host];
  if (!shared.host) {
    HostAddresses host;
    Member& member = shared.member;
    deserialize_into(entry.host, member.host_name, member.transports.bits, member.facts.of_host,
                     host);
    if (std::max({host.addresses.size(), host.advertised.size(), host.nics.size()}) >
        kMostAddresses) {
      fail(CONVOKE_ERROR_SYSTEM, "there are more than {}", kMostAddresses);
    }
    shared.host = std::make_shared<HostAddresses>(std::move(host));
  }
  PeerAddresses peer = shared;
  deserialize_into(entry.rank, peer.member.pid, peer.member.facts.of_rank, peer.local_name,
                   peer.port, peer.meeting_key);
  return peer;
} catch (const Error& error) {
  throw Error(error.status,
              text("rank {} published addresses that cannot be read: {}", rank, error.message),
              {rank});
}

}  // namespace convoke::network
