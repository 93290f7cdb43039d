#pragma once

#include <span>
#include <string>
#include <vector>

#include "network/card.hpp"
#include "network/interfaces.hpp"
#include "network/join_options.hpp"
#include "os/descriptor.hpp"

namespace convoke::network {

// The sockets on which a rank can be found.
struct Listeners {
  // Throws if the options allow no interface or no free port.
  static Listeners open(const JoinOptions& options, std::span<const InterfaceAddress> interfaces);

  std::string local_name;
  os::Descriptor local;
  os::Descriptor beacon;

  uint16_t port = 0;
  std::vector<os::Descriptor> tcp;
  std::vector<IpAddress> addresses;  // those that lead to `tcp`
};

Card make_card(Member member, const Listeners& listeners, const JoinOptions& options,
               const std::string& address_toward_store);

}  // namespace convoke::network
