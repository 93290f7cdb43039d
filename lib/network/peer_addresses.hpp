// What a rank publishes through the store: who it is, and every way to reach it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "network/address.hpp"
#include "network/address_table.hpp"
#include "network/join_options.hpp"
#include "network/member.hpp"

namespace convoke::network {

inline constexpr size_t kMostAddresses = 64;

// The interface that holds an address.
struct Nic {
  void fields(auto& io) { io(number, prefix_bits, management); }

  uint8_t number = 0;
  uint8_t prefix_bits = 0;  // of the address's subnet, out of 128
  bool management = false;
};

// What the ranks of one host usually have in common.
struct HostAddresses {
  void fields(auto& io) { io(addresses, toward_store, advertised, nics); }
  bool is_management(const IpAddress& address) const {
    return nics.contains(address) && nics.at(address).management;
  }

  std::vector<IpAddress> addresses;
  std::optional<IpAddress> toward_store;      // one of `addresses`
  std::vector<AdvertisedAddress> advertised;  // a port of 0 is the rank's own
  std::map<IpAddress, Nic> nics;              // for `addresses`
};

struct PeerAddresses {
  Member member;
  std::string local_name;  // the name of its Unix socket and of its beacon
  uint16_t port = 0;
  std::string meeting_key;  // random; dialling it takes this until the job has a key
  std::shared_ptr<const HostAddresses> host;
};

AddressEntry encode_peer(const PeerAddresses& peer);

// Decodes entries so that the peers of one host share one HostAddresses.
class PeerDecoder {
 public:
  // Throws an Error that names `rank`.
  PeerAddresses decode(const AddressEntry& entry, int rank);

 private:
  std::map<std::string, PeerAddresses> by_host_;
};

}  // namespace convoke::network
