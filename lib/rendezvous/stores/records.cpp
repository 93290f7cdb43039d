#include "rendezvous/stores/records.hpp"

#include <algorithm>

#include "base/parse.hpp"
#include "rendezvous/auth.hpp"
#include "rendezvous/stores/meeting.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke::meeting {
namespace {

constexpr std::string_view kNoticeMagic = "convoke notice";
constexpr size_t kLongestMessage = 2000;

enum class Outcome : uint8_t { failed, met };

void expect(bool sound) {
  if (!sound) fail(CONVOKE_ERROR_SYSTEM, "the store holds a damaged record of this meeting");
}

int get_up_to(WireReader& reader, int most) {
  const auto value = reader.get<uint32_t>();
  expect(value <= static_cast<uint32_t>(most));
  return static_cast<int>(value);
}

}  // namespace

Keys::Keys(std::string_view job) : prefix(text("convoke.{}.", to_hex(job))) {}

std::string make_seal(std::string_view secret, std::string_view job) {
  if (secret.empty()) return "";
  return hmac_sha256(secret, WireWriter().put_string("notice").put_string(job).bytes());
}

std::string encode_notice(const Notice& notice) {
  WireWriter writer;
  writer.put_string(kNoticeMagic).put_string(notice.job).put(notice.wire_version);
  return writer.put(notice.size).put_string(notice.seal).bytes();
}

std::optional<Notice> decode_notice(std::string_view bytes) try {
  WireReader reader(bytes);
  expect(reader.get_string() == kNoticeMagic);
  Notice notice;
  notice.job = reader.get_string();
  notice.wire_version = reader.get<uint32_t>();
  notice.size = get_up_to(reader, kLargestJob);
  notice.seal = reader.get_string();
  expect(notice.job.size() == sizeof(JobId));
  return notice;
} catch (const Error&) {
  return std::nullopt;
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

std::string encode_verdict(const Verdict& verdict) {
  WireWriter writer;
  if (const auto* error = std::get_if<Error>(&verdict)) {
    return writer.put(Outcome::failed).bytes() + encode_complaint(*error);
  }
  const auto& cards = std::get<std::vector<std::string>>(verdict);
  writer.put(Outcome::met).put<uint32_t>(cards.size());
  for (const std::string& card : cards) writer.put_string(card);
  return writer.bytes();
}

Verdict decode_verdict(std::string_view bytes) {
  WireReader reader(bytes);
  const auto outcome = reader.get<Outcome>();
  if (outcome == Outcome::failed) return decode_complaint(reader.take(reader.remaining()));
  expect(outcome == Outcome::met);
  std::vector<std::string> cards;
  for (int left = get_up_to(reader, kLargestJob); left > 0; --left) {
    check_signed_card(cards.emplace_back(reader.get_string()));
  }
  return cards;
}

void check_signed_card(std::string_view bytes) {
  expect(bytes.size() >= kNonceBytes && bytes.size() <= kNonceBytes + kLargestCard);
}

Error duplicate_rank(int rank) {
  return {CONVOKE_ERROR_MISMATCH,
          text("rank {} is a duplicate: two processes claim it; give each process its own rank, "
               "and each job its own CONVOKE_STORE",
               rank),
          {rank}};
}

}  // namespace convoke::meeting
