#include "transports/verbs/inbox.hpp"

#include <cstring>

namespace convoke::verbs {

Inbox::Letter& Inbox::add(const Frame& frame) {
  if (letters_.size() == kCredits || frame.size > pair_.hub().largest_message()) {
    fail_on_bad_frame("a message beyond its limits");
  }
  return letters_.emplace_back(Letter{{frame.tag, frame.size}, frame.rails});
}

void Inbox::on_eager(const Frame& frame, Parcel parcel) {
  if (parcel.bytes().size() != sizeof frame + frame.size)
    fail_on_bad_frame("an eager message of the wrong length");
  Letter& letter = add(frame);
  letter.parcel = std::move(parcel);
  letter.place = letter.parcel.bytes().data() + sizeof frame;
}

void Inbox::on_offer(const Frame& frame) {
  if (frame.size <= kLargestEager || std::popcount(frame.rails) > 1)
    fail_on_bad_frame("a malformed offer");
  add(frame);
}

void Inbox::on_write(uint32_t immediate) {
  const uint32_t index = immediate - taken_;
  if (index >= letters_.size() || letters_[index].writes_missing == 0)
    fail_on_bad_frame("a write that was not granted");
  --letters_[index].writes_missing;
}

const std::byte* Inbox::borrow() {
  Letter& letter = letters_.front();
  if (letter.place == nullptr) grant_lease(0);
  if (letter.lease) fetch_ahead();
  if (!letter.has_come()) return nullptr;

  // The borrower may hold this one while it waits for many other peers.
  if (letter.lease && !pair_.hub().inbound().may_keep(letter.lease)) {
    std::byte* spill = spill_.reserve(letter.header.size);
    std::memcpy(spill, letter.place, letter.header.size);
    letter.place = spill;
    letter.lease.reset();
  }
  return letter.place;
}

void Inbox::release() {
  letters_.pop_front();
  ++taken_;
  pair_.repay();
}

bool Inbox::receive(std::byte* destination) {
  const Letter& letter = letters_.front();
  if (letter.place == nullptr && !grant_destination(destination)) grant_lease(0);
  // Where this destination is registered the next is likely to be, and so needs no copy.
  if (letter.lease && !region_of(destination, letter.header.size)) fetch_ahead();
  if (!letter.has_come()) return false;
  if (letter.place != destination) std::copy_n(letter.place, letter.header.size, destination);
  release();
  return true;
}

// Lets a call's next payload travel while this one is reduced or copied.
void Inbox::fetch_ahead() {
  if (letters_.size() > 1 && letters_[1].place == nullptr &&
      letters_[1].header.tag == letters_[0].header.tag) {
    grant_lease(1);
  }
}

RailSet Inbox::rails_for(const Letter& letter, const Region* destination) {
  if (const RailSet ours = pair_.rail_near(destination)) return ours;
  const RailSet theirs = letter.senders_rail & pair_.rails_for(SIZE_MAX);
  return theirs != 0 ? theirs : pair_.rails_for(letter.header.size);
}

// False if the peer cannot write there.
bool Inbox::grant_destination(std::byte* destination) {
  Letter& letter = letters_.front();
  std::shared_ptr<Region> region = region_of(destination, letter.header.size);
  const RailSet rails = rails_for(letter, region.get());
  if (!pair_.pin(region.get(), rails, true)) return false;
  letter.region = std::move(region);
  grant(0, destination, rails);
  return true;
}

// Does nothing while there is no room.
void Inbox::grant_lease(size_t index) {
  Letter& letter = letters_[index];
  Arena& arena = pair_.hub().inbound();
  Arena::Lease lease = arena.take(letter.header.size);
  if (!lease || (index > 0 && !arena.may_keep(lease))) return;
  letter.lease = std::move(lease);
  grant(index, letter.lease.get(), rails_for(letter, nullptr));
}

void Inbox::grant(size_t index, const std::byte* place, RailSet rails) {
  Letter& letter = letters_[index];
  letter.place = place;
  letter.writes_missing = std::popcount(rails);

  Target target{.address = reinterpret_cast<uintptr_t>(place),
                .immediate = static_cast<uint32_t>(taken_ + index)};
  for (size_t rail = 0; rail < pair_.rails().size(); ++rail) {
    if (!has(rails, rail)) continue;
    target.keys[rail] = letter.region ? pair_.pinned(*letter.region, rail).rkey
                                      : pair_.rails()[rail]->rail().inbound_key();
  }
  pair_.frames().send_inline(pair_.stamp({Frame::Kind::grant, rails}),
                             std::as_bytes(std::span(&target, 1)), false);
}

}  // namespace convoke::verbs
