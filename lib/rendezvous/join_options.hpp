#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "base/types.hpp"

namespace convoke {

struct StoreAddress;

struct PortRange {
  uint16_t first = 0;  // 0: any free port
  uint16_t last = 0;
};

// Where peers should dial this rank, when that is none of its own addresses.
struct AdvertisedAddress {
  std::string host;   // a name or a literal address
  uint16_t port = 0;  // 0: the port that the rank listens on
};

// The settings with which a rank meets its peers.
struct JoinOptions {
  int rank = 0;
  int size = 1;
  std::shared_ptr<const StoreAddress> store;  // may be null in a group of one
  bool local = false;  // all ranks are known to share this host, so none listens beyond loopback
  std::string secret;  // empty: no authentication
  Duration timeout = std::chrono::minutes(10);
  Duration peer_timeout = std::chrono::seconds(60);
  TransportSet transports = TransportSet::all();
  std::vector<std::string> interfaces;  // names or shell patterns; "^name" excludes; empty: all
  std::vector<std::string> management_interfaces;  // patterns; these carry no payload
  PortRange ports;
  std::vector<AdvertisedAddress> advertised;
};

}  // namespace convoke
