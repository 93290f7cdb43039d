// What ranks leave in a store, and what they send along the tree. Nothing here does I/O.
//
// The public announcement, a complaint and a failed result keep their keys and their layout in
// every wire version, so that different releases can refuse each other.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "network/address_table.hpp"

namespace convoke::rendezvous {

inline constexpr size_t kMeetingIdBytes = 16;

struct Keys {
  // Jobs with different channels can use a store at the same time.
  static std::string announcement(std::string_view channel) {
    return text("convoke.notice.{}", channel);
  }
  static std::string public_announcement() { return "convoke.notice"; }

  explicit Keys(std::string_view meeting_id);

  std::string entry(int rank) const { return text("{}rank.{}", prefix, rank); }
  std::string block(int first_rank) const { return text("{}block.{}", prefix, first_rank); }
  std::string complaint() const { return prefix + "complaint"; }
  std::string missing() const { return prefix + "missing"; }  // in words, once the meeting is slow
  std::string result() const { return prefix + "verdict"; }

  std::string prefix;
};

struct Announcement {
  // Anything else gives nothing, since anything may lie under a fixed key.
  static std::optional<Announcement> decode(const std::optional<std::string>& bytes);

  void fields(auto& io) {
    io(magic, id, wire_version, size, channel);
    if (wire_version == kWireVersion) io(coordinator);
  }

  std::string id;
  uint32_t wire_version = kWireVersion;
  int size = 0;
  std::string channel;
  int coordinator = 0;
  std::string magic = "convoke notice";
};

// What the coordinator gives every rank.
struct JobDescription {
  uint64_t id = 0;
  std::string key;
  network::AddressTable addresses;
};
using JobPtr = std::shared_ptr<const JobDescription>;

// As a result, every rank has arrived. On the tree, the sender's part is over.
struct Done {};

// A result is one of the first two.
using Message = std::variant<Error, Done, JobPtr>;

std::string encode_message(const Message& message);
std::string encode_complaint(const Error& complaint);
std::string encode_entry(const network::AddressEntry& entry);

// These throw if the record is damaged.
Message decode_message(std::string_view bytes);
Error decode_complaint(std::string_view bytes);

Error duplicate_rank(int rank);

}  // namespace convoke::rendezvous
