#include "rendezvous/records.hpp"

#include <algorithm>

#include "base/parse.hpp"
#include "base/random.hpp"
#include "network/join_options.hpp"

namespace convoke::rendezvous {
namespace {

constexpr std::string_view kMagic = "convoke notice";
constexpr size_t kLongestMessage = 4000;

void expect(bool sound) {
  if (!sound) fail(CONVOKE_ERROR_SYSTEM, "the store holds a damaged record of this meeting");
}

int get_up_to(WireReader& reader, int most) {
  const auto value = reader.get<uint32_t>();
  expect(value <= static_cast<uint32_t>(most));
  return static_cast<int>(value);
}

}  // namespace

Keys::Keys(std::string_view meeting_id) : prefix(text("convoke.{}.", to_hex(meeting_id))) {}

std::optional<Announcement> Announcement::decode(const std::optional<std::string>& bytes) try {
  if (!bytes) return std::nullopt;
  WireReader reader(*bytes);
  expect(reader.get_string() == kMagic);
  Announcement announcement = {std::string(reader.get_string()), reader.get<uint32_t>(),
                               get_up_to(reader, kLargestJob), std::string(reader.get_string())};
  expect(announcement.id.size() == kMeetingIdBytes);
  if (announcement.wire_version == kWireVersion) {
    announcement.coordinator = get_up_to(reader, kLargestJob - 1);
  }
  return announcement;
} catch (const Error&) {
  return std::nullopt;
}

std::string Announcement::encode() const {
  WireWriter writer;
  writer.put_string(kMagic).put_string(id).put(wire_version).put(size).put_string(channel);
  return writer.put(coordinator).bytes();
}

std::string encode_message(const Message& message) {
  WireWriter writer;
  writer.put<uint8_t>(message.index());
  if (const auto* error = std::get_if<Error>(&message)) {
    return writer.bytes() + encode_complaint(*error);
  }
  const auto* job = std::get_if<JobPtr>(&message);
  if (job == nullptr) return writer.bytes();
  return writer.put((*job)->id).put_string((*job)->key).bytes() + (*job)->addresses.encode();
}

Message decode_message(std::string_view bytes) {
  WireReader reader(bytes);
  const auto kind = reader.get<uint8_t>();
  if (kind == 0) return decode_complaint(reader.take(reader.remaining()));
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
  return table.encode();
}

std::string encode_complaint(const Error& complaint) {
  WireWriter writer;
  writer.put<uint32_t>(complaint.status).put_string(complaint.message);
  writer.put<uint32_t>(complaint.ranks_at_fault.size());
  for (const int rank : complaint.ranks_at_fault) writer.put(rank);
  return writer.bytes();
}

Error decode_complaint(std::string_view bytes) {
  WireReader reader(bytes);
  const int status = get_up_to(reader, CONVOKE_ERROR_SYSTEM);
  expect(status != CONVOKE_OK);
  Error complaint(static_cast<convoke_status>(status),
                  parse::printable(reader.get_string(), kLongestMessage));
  for (int left = get_up_to(reader, kLargestJob); left > 0; --left) {
    complaint.ranks_at_fault.push_back(get_up_to(reader, kLargestJob - 1));
  }
  expect(std::ranges::is_sorted(complaint.ranks_at_fault));
  return complaint;
}

Error duplicate_rank(int rank) {
  return {CONVOKE_ERROR_MISMATCH,
          text("rank {} is a duplicate: two processes claim it; give each process its own rank, "
               "and each job its own CONVOKE_JOB or CONVOKE_STORE",
               rank),
          {rank}};
}

}  // namespace convoke::rendezvous
