// What a unique id holds. The process that makes one serves a small store, since it need not be
// rank 0, or a rank at all. The id says where that may be reached, and admits its bearer.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <string>

#include "interface.hpp"

namespace convoke::nccl {

using Token = std::array<uint8_t, 12>;

Token random_token();
std::string hex(const Token& token);

struct Ticket {
  static constexpr std::array<char, 10> kFormat = {"convoke 1"};

  static Ticket read(const UniqueId& id);
  UniqueId write() const;

  std::array<char, 10> format = kFormat;
  in_port_t port = 0;  // in network order
  Token server{};      // its greeting, so that the secret goes to no stranger
  Token secret{};
  Token meeting{};  // keeps this id's keys apart from those of the server's other ids
  std::array<in_addr, 12> ipv4{};  // those unused are zero
  std::array<in6_addr, 2> ipv6{};
};

// After the greeting and the secret, a request is a verb, a key and a value. Its answer is "", or
// for a `get` of a key that is present, kFound and the value.
inline constexpr char kSet[] = "set";
inline constexpr char kGet[] = "get";
inline constexpr char kRemove[] = "remove";
inline constexpr char kFound = '=';

}  // namespace convoke::nccl
