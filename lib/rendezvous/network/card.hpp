// What a rank publishes through the store: who it is, and every way to reach it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rendezvous/group.hpp"
#include "rendezvous/join_options.hpp"
#include "rendezvous/network/address.hpp"

namespace convoke::network {

inline constexpr size_t kMostAddresses = 64;

struct Card {
  Member member;
  std::string local_name;  // of its Unix socket and its beacon
  uint16_t port = 0;
  std::vector<IpAddress> addresses;
  std::optional<IpAddress> toward_store;      // one of `addresses`
  std::vector<AdvertisedAddress> advertised;  // with their ports filled in
};

std::string encode_card(const Card& card);

// Throws an Error that names `rank`.
Card decode_card(std::string_view bytes, int rank);

}  // namespace convoke::network
