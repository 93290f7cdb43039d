// Every rank's addresses. What the ranks of a host have in common is stored once.
#pragma once

#include <algorithm>

#include "base/serialize.hpp"

namespace convoke::network {

inline constexpr size_t kLargestEntry = size_t{64} << 10;
inline constexpr size_t kLargestTable = size_t{256} << 20;

// One rank's PeerAddresses, encoded.
struct AddressEntry {
  bool operator==(const AddressEntry&) const = default;

  std::string host;
  std::string rank;
};

class AddressTable {
 public:
  // Throws if the bytes are damaged.
  static AddressTable decode(std::string_view bytes) {
    auto table = deserialize<AddressTable>(bytes);
    const auto lacks_host = [&](const Rank& rank) { return rank.host >= table.hosts_.size(); };
    if (std::ranges::any_of(table.ranks_, lacks_host)) {
      fail(CONVOKE_ERROR_SYSTEM, "the ranks' addresses are damaged");
    }
    return table;
  }

  void fields(auto& io) { io(hosts_, ranks_); }

  void add(const AddressEntry& entry) {
    const auto [number, is_new] = host_numbers_.try_emplace(entry.host, hosts_.size());
    if (is_new) hosts_.push_back(entry.host);
    ranks_.push_back({number->second, entry.rank});
  }

  int size() const { return static_cast<int>(ranks_.size()); }
  AddressEntry operator[](int rank) const {
    return {hosts_[ranks_[rank].host], ranks_[rank].bytes};
  }

 private:
  struct Rank {
    void fields(auto& io) { io(host, bytes); }

    uint32_t host = 0;
    std::string bytes;
  };

  std::vector<std::string> hosts_;
  std::vector<Rank> ranks_;
  std::map<std::string, uint32_t> host_numbers_;  // filled by `add`, not by `decode`
};

}  // namespace convoke::network
