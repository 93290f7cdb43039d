#include "transports/verbs/inbox.hpp"

#include <algorithm>

namespace convoke::verbs {

Inbox::Incoming& Inbox::announce(const Frame& frame) {
  if (announced_ == kCredits || frame.size > pair_.hub().largest_message()) {
    fail_on_bad_frame("a message beyond its limits");
  }
  if (announced_ == messages_.size()) messages_.emplace_back();
  Incoming& message = messages_[announced_++];
  // If it was granted under another header, nothing will be written, and its receive will fail.
  if (message.header != frame.header()) message = {frame.header()};
  return message;
}

void Inbox::on_eager(const Frame& frame, ReceivedFrame received) {
  if (received.bytes().size() != sizeof frame + frame.size) {
    fail_on_bad_frame("an eager message of the wrong length");
  }
  Incoming& message = announce(frame);
  message.received = std::move(received);
  message.place = message.received.bytes().data() + sizeof frame;
}

void Inbox::on_offer(const Frame& frame) {
  if (frame.size <= kLargestEager || frame.paths >> pair_.paths().size() != 0) {
    fail_on_bad_frame("a malformed offer");
  }
  announce(frame);
  senders_paths_ = frame.paths;
}

// A write may overtake its offer, since the two can take different paths.
void Inbox::on_write(uint32_t message) {
  const uint32_t index = message - taken_;
  if (index >= messages_.size() || messages_[index].writes_missing == 0) {
    fail_on_bad_frame("a write that was not granted");
  }
  --messages_[index].writes_missing;
}

bool Inbox::has_come(size_t index) const {
  return index < announced_ && messages_[index].place != nullptr &&
         messages_[index].writes_missing == 0;
}

size_t Inbox::receive(std::span<const Receive> queue) {
  size_t complete = 0;
  for (; complete < queue.size() && has_come(0); ++complete) {
    const Incoming& message = messages_.front();
    const auto& [header, destination] = queue[complete];
    check_header(message.header, header);
    if (message.place != destination) std::copy_n(message.place, header.size, destination);
    messages_.pop_front();
    ++taken_;
    --announced_;
    if (considered_ > 0) --considered_;
    pair_.return_credit();
  }
  return complete;
}

void Inbox::grant(std::span<const Receive> queue) {
  for (size_t index = 0; index < std::min(queue.size(), announced_); ++index) {
    if (messages_[index].place != nullptr) continue;
    check_header(messages_[index].header, queue[index].header);
    if (!grant_destination(index, queue[index]) && !grant_lease(index)) break;
  }
  considered_ = std::max(considered_, announced_);
  for (; considered_ < std::min(queue.size(), kCredits); ++considered_) {
    grant_destination(considered_, queue[considered_]);
  }
}

size_t Inbox::drop_incomplete() {
  size_t whole = 0;
  while (has_come(whole)) ++whole;
  keep(whole);
  return whole;
}

void Inbox::keep(size_t count) {
  messages_.resize(count);
  announced_ = considered_ = count;
}

// False if the peer cannot write there.
bool Inbox::grant_destination(size_t index, const Receive& receive) {
  std::shared_ptr<Region> region = region_of(receive.data, receive.header.size);
  if (!region || receive.header.size > pair_.hub().largest_message()) return false;
  const PathSet near = pair_.paths_near(region.get());
  const PathSet paths = pair_.paths_for(receive.header.size, near != 0 ? near : senders_paths_);
  if (!pair_.pin(region.get(), paths, true)) return false;
  if (index >= messages_.size()) messages_.resize(index + 1);
  messages_[index].header = receive.header;
  messages_[index].region = std::move(region);
  send_grant(index, receive.data, paths);
  return true;
}

// False while there is no room. All pairs share the arena, so each takes only enough to let one
// payload travel while the one before it is copied.
bool Inbox::grant_lease(size_t index) {
  constexpr size_t kMostLeases = 2;
  Incoming& message = messages_[index];
  if (index < kMostLeases) message.lease = pair_.hub().inbound().take(message.header.size);
  if (!message.lease) return false;
  send_grant(index, message.lease.get(), pair_.paths_for(message.header.size, senders_paths_));
  return true;
}

void Inbox::send_grant(size_t index, const std::byte* place, PathSet paths) {
  Incoming& message = messages_[index];
  message.place = place;
  message.writes_missing = std::popcount(paths);

  Target target{.address = reinterpret_cast<uintptr_t>(place),
                .message = static_cast<uint32_t>(taken_ + index)};
  for (size_t path = 0; path < pair_.paths().size(); ++path) {
    if (!has(paths, path)) continue;
    target.keys[path] = message.region ? pair_.pinned(*message.region, path).rkey
                                       : pair_.paths()[path]->rail().inbound_key();
  }
  pair_.frames().send_inline(pair_.frame_for(Frame::Kind::grant, message.header, paths),
                             std::as_bytes(std::span(&target, 1)), false);
}

}  // namespace convoke::verbs
