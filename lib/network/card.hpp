// What a rank publishes through the store: who it is, and every way to reach it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "membership/group.hpp"
#include "network/address.hpp"
#include "network/join_options.hpp"

namespace convoke::network {

inline constexpr size_t kMostAddresses = 64;

// The interface that holds an address.
struct Nic {
  uint8_t number = 0;
  uint8_t prefix_bits = 0;  // of the address's subnet, out of 128
  bool management = false;
};

struct Card {
  bool is_management(const IpAddress& address) const {
    return nics.contains(address) && nics.at(address).management;
  }

  Member member;
  std::string local_name;  // of its Unix socket and its beacon
  uint16_t port = 0;
  std::vector<IpAddress> addresses;
  std::optional<IpAddress> toward_store;      // one of `addresses`
  std::vector<AdvertisedAddress> advertised;  // with their ports filled in
  std::map<IpAddress, Nic> nics;              // for `addresses`
};

std::string encode_card(const Card& card);

// Throws an Error that names `rank`.
Card decode_card(std::string_view bytes, int rank);

}  // namespace convoke::network
