#include "transports/verbs/inbox.hpp"

#include <algorithm>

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

// Every offer that has a receive is granted at once, so a long message is not a round trip late.
size_t Inbox::receive(std::span<const Receive> queue) {
  size_t complete = 0;
  for (; complete < queue.size() && !letters_.empty() && letters_.front().has_come(); ++complete) {
    const Letter& letter = letters_.front();
    const auto& [header, destination] = queue[complete];
    check_header(letter.header, header);
    if (letter.place != destination) std::copy_n(letter.place, header.size, destination);
    letters_.pop_front();
    ++taken_;
    pair_.repay();
  }

  queue = queue.subspan(complete);
  for (size_t index = 0; index < std::min(queue.size(), letters_.size()); ++index) {
    if (letters_[index].place != nullptr) continue;
    check_header(letters_[index].header, queue[index].header);
    if (!grant_destination(index, queue[index].data) && !grant_lease(index)) break;
  }
  return complete;
}

size_t Inbox::drop_incomplete() {
  letters_.erase(std::ranges::find_if_not(letters_, &Letter::has_come), letters_.end());
  return letters_.size();
}

RailSet Inbox::rails_for(const Letter& letter, const Region* destination) {
  if (const RailSet ours = pair_.rail_near(destination)) return ours;
  const RailSet theirs = letter.senders_rail & pair_.rails_for(SIZE_MAX);
  return theirs != 0 ? theirs : pair_.rails_for(letter.header.size);
}

// False if the peer cannot write there.
bool Inbox::grant_destination(size_t index, std::byte* destination) {
  Letter& letter = letters_[index];
  std::shared_ptr<Region> region = region_of(destination, letter.header.size);
  const RailSet rails = rails_for(letter, region.get());
  if (!pair_.pin(region.get(), rails, true)) return false;
  letter.region = std::move(region);
  grant(index, destination, rails);
  return true;
}

// False while there is no room. All pairs share the arena, so each takes only enough to let one
// payload travel while the one before it is copied.
bool Inbox::grant_lease(size_t index) {
  constexpr size_t kMostLeases = 2;
  Letter& letter = letters_[index];
  if (index < kMostLeases) letter.lease = pair_.hub().inbound().take(letter.header.size);
  if (!letter.lease) return false;
  grant(index, letter.lease.get(), rails_for(letter, nullptr));
  return true;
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
