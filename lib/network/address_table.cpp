#include "network/address_table.hpp"

#include "base/wire.hpp"
#include "network/join_options.hpp"

namespace convoke::network {
namespace {

void expect(bool is_sound) {
  if (!is_sound) fail(CONVOKE_ERROR_SYSTEM, "the ranks' addresses are damaged");
}

size_t get_count(WireReader& reader) {
  const size_t count = reader.get<uint32_t>();
  expect(count <= kLargestJob && count <= reader.remaining());
  return count;
}

}  // namespace

AddressTable AddressTable::decode(std::string_view bytes) {
  WireReader reader(bytes);
  AddressTable table;
  table.hosts_.resize(get_count(reader));
  for (std::string& host : table.hosts_) {
    host = reader.get_string();
    expect(host.size() <= kLargestEntry);
  }
  table.ranks_.resize(get_count(reader));
  for (Rank& rank : table.ranks_) {
    rank = {reader.get<uint32_t>(), std::string(reader.get_string())};
    expect(rank.host < table.hosts_.size() && rank.bytes.size() <= kLargestEntry);
  }
  return table;
}

std::string AddressTable::encode() const {
  WireWriter writer;
  writer.put<uint32_t>(hosts_.size());
  for (const std::string& host : hosts_) writer.put_string(host);
  writer.put<uint32_t>(ranks_.size());
  for (const Rank& rank : ranks_) writer.put(rank.host).put_string(rank.bytes);
  return writer.bytes();
}

void AddressTable::add(const AddressEntry& entry) {
  const auto [number, is_new] = host_numbers_.try_emplace(entry.host, hosts_.size());
  if (is_new) hosts_.push_back(entry.host);
  ranks_.push_back({number->second, entry.rank});
}

}  // namespace convoke::network
