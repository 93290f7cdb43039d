#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "base/types.hpp"

namespace convoke {

struct StoreAddress;

inline constexpr int kLargestJob = 1 << 16;

struct PortRange {
  uint16_t first = 0;  // 0: any free port
  uint16_t last = 0;
};

// Where peers should dial this rank, when that is none of its own addresses.
struct AdvertisedAddress {
  bool operator==(const AdvertisedAddress&) const = default;
  void fields(auto& io) { io(host, port); }

  std::string host;   // a name or a literal address
  uint16_t port = 0;  // 0: the port that the rank listens on
};

enum class Encryption : uint8_t { automatic, always, off };

// What is known of how the job was started. It does not apply to a group that has grown.
struct Launch {
  std::string launcher;     // empty: none was found
  std::string size_source;  // "Slurm (SLURM_NTASKS)" or "CONVOKE_SIZE"; empty: the caller
  // Whether this rank is the first on the store's host. Set only if the launcher names that host
  // but does not say where rank 0 is.
  std::optional<bool> first_on_store_host;
};

// The settings with which a rank meets its peers.
struct JoinOptions {
  // Whether this rank leads the meeting, and so serves a TCP store.
  bool coordinates() const { return launch.first_on_store_host.value_or(rank == 0); }

  // Ranks finish meeting at different moments, so connecting gets at least 10 s, however short the
  // peer timeout.
  Duration connect_timeout() const {
    return std::max<Duration>(peer_timeout, std::chrono::seconds(10));
  }

  int rank = 0;
  int size = 1;
  std::shared_ptr<const StoreAddress> store;  // may be null in a group of one
  bool local = false;  // all ranks are known to share this host, so none listens beyond loopback

  std::string job;                    // its name; empty: it has none
  std::string secret;                 // CONVOKE_SECRET
  std::string secret_file;            // a path; empty: this user has no home
  bool secret_file_is_named = false;  // by CONVOKE_SECRET_FILE, rather than the default
  bool authenticates = true;
  Encryption encryption = Encryption::automatic;

  Duration timeout = std::chrono::minutes(10);
  Duration peer_timeout = std::chrono::seconds(60);
  TransportSet transports = TransportSet::all();
  std::vector<std::string> interfaces;             // a name_filter; empty: all
  std::vector<std::string> management_interfaces;  // patterns; these carry no payload
  PortRange ports;
  std::vector<AdvertisedAddress> advertised;
  Launch launch;

  // False lets ranks start although some cannot reach each other, for `convoke probe` to find
  // which.
  bool needs_every_link = true;
};

}  // namespace convoke
