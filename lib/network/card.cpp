#include "network/card.hpp"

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

Card get_card(WireReader& reader) {
  Card card;
  card.member.host_name = reader.get_string();
  card.member.pid = reader.get<int32_t>();
  card.member.transports.bits = reader.get<uint32_t>();
  card.member.facts = reader.get_string();
  card.local_name = reader.get_string();
  card.port = reader.get<uint16_t>();

  card.addresses.resize(get_count(reader));
  for (IpAddress& address : card.addresses) {
    for (uint8_t& byte : address.bytes) byte = reader.get<uint8_t>();
    if (reader.get<uint8_t>() != 0) card.toward_store = address;
    card.nics[address] = {reader.get<uint8_t>(), reader.get<uint8_t>(), reader.get<uint8_t>() != 0};
  }
  card.advertised.resize(get_count(reader));
  for (AdvertisedAddress& advertised : card.advertised) {
    advertised.host = reader.get_string();
    advertised.port = reader.get<uint16_t>();
  }
  return card;
}

}  // namespace

std::string encode_card(const Card& card) {
  WireWriter writer;
  writer.put(kWireVersion);
  writer.put_string(card.member.host_name).put<int32_t>(card.member.pid);
  writer.put(card.member.transports.bits).put_string(card.member.facts);
  writer.put_string(card.local_name).put(card.port);

  writer.put<uint32_t>(card.addresses.size());
  for (const IpAddress& address : card.addresses) {
    for (const uint8_t byte : address.bytes) writer.put(byte);
    writer.put<uint8_t>(address == card.toward_store);
    const Nic nic = card.nics.contains(address) ? card.nics.at(address) : Nic();
    writer.put(nic.number).put(nic.prefix_bits).put<uint8_t>(nic.management);
  }
  writer.put<uint32_t>(card.advertised.size());
  for (const AdvertisedAddress& advertised : card.advertised) {
    writer.put_string(advertised.host).put(advertised.port);
  }
  return writer.bytes();
}

Card decode_card(std::string_view bytes, int rank) {
  WireReader reader(bytes);
  uint32_t version = 0;
  try {
    version = reader.get<uint32_t>();
    if (version == kWireVersion) return get_card(reader);
  } catch (const Error& error) {
    throw Error(error.status,
                text("rank {} published addresses that cannot be read: {}", rank, error.message),
                {rank});
  }
  throw Error(CONVOKE_ERROR_MISMATCH,
              text("rank {} speaks wire version {} and this rank version {}; run one release of "
                   "Convoke on every host",
                   rank, version, kWireVersion),
              {rank});
}

}  // namespace convoke::network
