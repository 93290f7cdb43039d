#include "rendezvous/outsiders.hpp"

#include "base/random.hpp"

namespace convoke::rendezvous {
namespace {

constexpr size_t kRefusalsKept = 32;

std::string_view job_of(std::string_view job_tag) { return job_tag.substr(0, job_tag.find('.')); }

Async<std::optional<Announcement>> read_public_announcement(Store& store) {
  const std::optional<std::string> bytes = co_await store.get(Keys::public_announcement(), kAtOnce);
  co_return Announcement::decode(bytes);
}

}  // namespace

Async<> PublicAnnouncement::post() {
  const Announcement announcement = {ids_.emplace_back(random_bytes(kMeetingIdBytes)), kWireVersion,
                                     self_.options.size, self_.job_tag};
  co_await self_.store.set(Keys::public_announcement(), serialize(announcement));
}

// Each answer is followed by a new announcement with a new id. A rank can then trust an answer to
// its complaint, which could otherwise be an old one from a dead job.
Async<std::string> PublicAnnouncement::answer_complaint() {
  if (ids_.empty()) co_return "";
  const Keys keys(ids_.back());
  const std::optional<std::string> bytes = co_await self_.store.get(keys.complaint(), kAtOnce);
  if (!bytes) co_return "";

  const Error complaint = decode_complaint(*bytes);
  co_await self_.store.set(keys.result(), encode_message(complaint));
  co_await self_.store.remove(keys.complaint());
  co_await post();
  if (ids_.size() > kRefusalsKept) {
    co_await self_.store.remove(Keys(ids_.front()).result());
    ids_.pop_front();
  }
  co_return "the meeting turned away a process: " + complaint.message;
}

Async<> PublicAnnouncement::withdraw() {
  if (ids_.empty()) co_return;
  const std::optional<Announcement> posted = co_await read_public_announcement(self_.store);
  if (posted && posted->id == ids_.back()) co_await self_.store.remove(Keys::public_announcement());
  for (; ids_.size() > 1; ids_.pop_front())
    co_await self_.store.remove(Keys(ids_.front()).result());
  ids_.clear();
}

Async<std::string> Outsider::look() {
  Store& store = self_.store;
  const int rank = self_.options.rank;
  const std::optional<Announcement> posted = co_await read_public_announcement(store);
  if (complained_to_) {
    const std::optional<std::string> answer = co_await store.get(complained_to_->result(), kAtOnce);
    const Message message = answer ? decode_message(*answer) : Done();
    const auto* refusal = std::get_if<Error>(&message);
    if (refusal != nullptr && refusal->status == CONVOKE_ERROR_MISMATCH) throw Error(*refusal);
  }
  if (!posted || posted->job_tag == self_.job_tag) co_return "";

  Error complaint(CONVOKE_ERROR_MISMATCH, "", {rank});
  if (posted->wire_version != kWireVersion) {
    complaint.message = text(
        "rank {} speaks wire version {}, but rank 0 speaks {}: give every rank the same release of "
        "Convoke",
        rank, kWireVersion, posted->wire_version);
  } else if (job_of(posted->job_tag) == job_of(self_.job_tag)) {
    complaint.message = text(
        "rank {} has a different secret from rank 0: give every rank the same CONVOKE_SECRET or "
        "CONVOKE_SECRET_FILE, and each job its own CONVOKE_JOB",
        rank);
  } else {
    co_return "a job with another name has used the store, and all ranks need the same CONVOKE_JOB";
  }
  const Keys keys(posted->id);
  if (!complained_to_ || complained_to_->prefix != keys.prefix) {
    co_await withdraw();
    complained_to_ = keys;
    co_await store.set(keys.complaint(), encode_complaint(complaint));
  }
  co_return complaint.message;
}

Async<> Outsider::withdraw() {
  if (!complained_to_) co_return;
  co_await self_.store.remove(complained_to_->complaint());
  complained_to_.reset();
}

}  // namespace convoke::rendezvous
