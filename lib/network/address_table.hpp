// Every rank's addresses. What the ranks of a host have in common is stored once.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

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
  static AddressTable decode(std::string_view bytes);
  std::string encode() const;

  void add(const AddressEntry& entry);
  int size() const { return static_cast<int>(ranks_.size()); }
  AddressEntry operator[](int rank) const {
    return {hosts_[ranks_[rank].host], ranks_[rank].bytes};
  }

 private:
  struct Rank {
    uint32_t host;
    std::string bytes;
  };

  std::vector<std::string> hosts_;
  std::vector<Rank> ranks_;
  std::map<std::string, uint32_t> host_numbers_;  // of those that were added
};

}  // namespace convoke::network
