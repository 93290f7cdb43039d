#include "rendezvous/records.hpp"

#include <algorithm>

#include "base/parse.hpp"
#include "base/random.hpp"
#include "network/join_options.hpp"

namespace convoke::rendezvous {
namespace {

constexpr size_t kLongestMessage = 4000;

void expect(bool sound) {
  if (!sound) fail(CONVOKE_ERROR_SYSTEM, "the store holds a damaged record of this meeting");
}

bool is_rank(int rank) { return rank >= 0 && rank < kLargestJob; }

}  // namespace

Keys::Keys(std::string_view meeting_id) : prefix(text("convoke.{}.", to_hex(meeting_id))) {}

std::optional<Announcement> Announcement::decode(const std::optional<std::string>& bytes) try {
  if (!bytes) return std::nullopt;
  const auto found = deserialize<Announcement>(*bytes);
  expect(found.magic == Announcement().magic && found.id.size() == kMeetingIdBytes &&
         found.size > 0 && found.size <= kLargestJob && is_rank(found.coordinator));
  return found;
} catch (const Error&) {
  return std::nullopt;
}

std::string encode_message(const Message& message) {
  const std::string kind = serialize(static_cast<uint8_t>(message.index()));
  if (const auto* error = std::get_if<Error>(&message)) return kind + encode_complaint(*error);
  const auto* job = std::get_if<JobPtr>(&message);
  return job == nullptr ? kind : kind + serialize((*job)->id, (*job)->key, (*job)->addresses);
}

Message decode_message(std::string_view bytes) {
  WireReader reader(bytes);
  const auto kind = reader.get<uint8_t>();
  if (kind == 0) return decode_complaint(bytes.substr(1));
  if (kind == 1) return Done();
  expect(kind == 2);
  return std::make_shared<const JobDescription>(
      JobDescription{reader.get<uint64_t>(), std::string(reader.get_string()),
                     network::AddressTable::decode(reader.take(reader.remaining()))});
}

// An entry is a table of one rank.
std::string encode_entry(const network::AddressEntry& entry) {
  network::AddressTable table;
  table.add(entry);
  return serialize(table);
}

std::string encode_complaint(const Error& complaint) {
  return serialize(static_cast<uint32_t>(complaint.status), complaint.message,
                   complaint.ranks_at_fault);
}

Error decode_complaint(std::string_view bytes) {
  uint32_t status = 0;
  std::string message;
  std::vector<int> ranks;
  deserialize_into(bytes, status, message, ranks);
  expect(status != CONVOKE_OK && status <= CONVOKE_ERROR_SYSTEM && std::ranges::is_sorted(ranks) &&
         std::ranges::all_of(ranks, is_rank));
  return {static_cast<convoke_status>(status), parse::printable(message, kLongestMessage), ranks};
}

Error duplicate_rank(int rank) {
  return {CONVOKE_ERROR_MISMATCH,
          text("rank {} is a duplicate: two processes claim it; give each process its own rank, "
               "and each job its own CONVOKE_JOB or CONVOKE_STORE",
               rank),
          {rank}};
}

}  // namespace convoke::rendezvous
