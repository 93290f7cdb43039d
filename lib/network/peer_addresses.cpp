#include "network/peer_addresses.hpp"

#include "base/error.hpp"
#include "base/wire.hpp"

namespace convoke::network {
namespace {

size_t get_count(WireReader& reader) {
  const size_t count = reader.get<uint32_t>();
  if (count > kMostAddresses) {
    fail(CONVOKE_ERROR_SYSTEM, "it lists {} addresses, and the limit is {}", count, kMostAddresses);
  }
  return count;
}

std::string encode_host(const Member& member, const HostAddresses& host) {
  WireWriter writer;
  writer.put_string(member.host_name).put(member.transports.bits).put_string(member.facts.of_host);
  writer.put<uint32_t>(host.addresses.size());
  for (const IpAddress& address : host.addresses) {
    for (const uint8_t byte : address.bytes) writer.put(byte);
    writer.put<uint8_t>(address == host.toward_store);
    const Nic nic = host.nics.contains(address) ? host.nics.at(address) : Nic();
    writer.put(nic.number).put(nic.prefix_bits).put<uint8_t>(nic.management);
  }
  writer.put<uint32_t>(host.advertised.size());
  for (const auto& [name, port] : host.advertised) writer.put_string(name).put(port);
  return writer.bytes();
}

PeerAddresses decode_host(std::string_view bytes) {
  WireReader reader(bytes);
  Member member = {.host_name = std::string(reader.get_string())};
  member.transports.bits = reader.get<uint32_t>();
  member.facts.of_host = reader.get_string();

  HostAddresses host;
  host.addresses.resize(get_count(reader));
  for (IpAddress& address : host.addresses) {
    for (uint8_t& byte : address.bytes) byte = reader.get<uint8_t>();
    if (reader.get<uint8_t>() != 0) host.toward_store = address;
    host.nics[address] = {reader.get<uint8_t>(), reader.get<uint8_t>(), reader.get<uint8_t>() != 0};
  }
  host.advertised.resize(get_count(reader));
  for (AdvertisedAddress& advertised : host.advertised) {
    advertised = {std::string(reader.get_string()), reader.get<uint16_t>()};
  }
  return {.member = std::move(member), .host = std::make_shared<HostAddresses>(std::move(host))};
}

}  // namespace

AddressEntry encode_peer(const PeerAddresses& peer) {
  WireWriter writer;
  writer.put<int32_t>(peer.member.pid).put_string(peer.member.facts.of_rank);
  writer.put_string(peer.local_name).put(peer.port).put_string(peer.meeting_key);
  return {encode_host(peer.member, *peer.host), writer.bytes()};
}

PeerAddresses PeerDecoder::decode(const AddressEntry& entry, int rank) try {
  auto host = by_host_.find(entry.host);
  if (host == by_host_.end()) host = by_host_.emplace(entry.host, decode_host(entry.host)).first;

  PeerAddresses peer = host->second;
  WireReader reader(entry.rank);
  peer.member.pid = reader.get<int32_t>();
  peer.member.facts.of_rank = reader.get_string();
  peer.local_name = reader.get_string();
  peer.port = reader.get<uint16_t>();
  peer.meeting_key = reader.get_string();
  return peer;
} catch (const Error& error) {
  throw Error(error.status,
              text("rank {} published addresses that cannot be read: {}", rank, error.message),
              {rank});
}

}  // namespace convoke::network
