// What ranks leave in a store, and what they send along the tree. Nothing here does I/O.
//
// The public announcement, a complaint and a failed result keep their keys and their layout in
// every wire version, so that different releases can refuse each other. That is why some keys say
// "notice" and "verdict" for the announcement and the result.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "network/address_table.hpp"

namespace convoke::rendezvous {

inline constexpr size_t kMeetingIdBytes = 16;

struct Keys {
  // Jobs with different tags can use a store at the same time.
  static std::string announcement(std::string_view job_tag) {
    return text("convoke.notice.{}", job_tag);
  }
  static std::string public_announcement() { return "convoke.notice"; }

  explicit Keys(std::string_view meeting_id);

  std::string entry(int rank) const { return text("{}rank.{}", prefix, rank); }
  std::string block(int first_rank) const { return text("{}block.{}", prefix, first_rank); }
  std::string complaint() const { return prefix + "complaint"; }
  // A list for messages, once the meeting is slow.
  std::string missing() const { return prefix + "missing"; }
  std::string result() const { return prefix + "verdict"; }

  std::string prefix;
};

struct Announcement {
  // Returns nothing for bytes that are not an announcement, since a fixed key may hold anything.
  static std::optional<Announcement> decode(const std::optional<std::string>& bytes);

  void fields(auto& io) {
    io(magic, id, wire_version, size, job_tag);
    if (wire_version == kWireVersion) io(coordinator);
  }

  std::string id;
  uint32_t wire_version = kWireVersion;
  int size = 0;
  std::string job_tag;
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

// As a result in the store, it says that every rank has arrived. On the tree, it says that the
// sender's subtree has the table or, from a parent, that all ranks have it.
struct Done {};

// A result in the store is an Error or Done. The tree carries all three.
using Message = std::variant<Error, Done, JobPtr>;

std::string encode_message(const Message& message);
std::string encode_complaint(const Error& complaint);
std::string encode_entry(const network::AddressEntry& entry);

// These throw if the record is damaged.
Message decode_message(std::string_view bytes);
Error decode_complaint(std::string_view bytes);

Error duplicate_rank(int rank);

}  // namespace convoke::rendezvous
