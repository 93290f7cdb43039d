#include "transports/verbs/outbox.hpp"

#include <cstring>

namespace convoke::verbs {
namespace {

bool is_eager(const Message& message) { return message.header.size <= kLargestEager; }

}  // namespace

void Outbox::advance(std::span<const Message> queue) {
  for (PendingSend& send : pending_) {
    if (send.state == PendingSend::State::granted) write(send);
  }

  const size_t first = pending_.size();
  while (pending_.size() < queue.size() && admit(queue[pending_.size()])) continue;
  for (size_t i = first; i < pending_.size(); ++i) {
    // Work requests complete in order, so only the last frame of the batch is signalled.
    const bool signal = i + 1 == pending_.size();
    PendingSend& send = pending_[i];
    is_eager(send.message) ? send_eagerly(send, signal) : offer(send, signal);
    if (const auto grant = std::exchange(early_grant(i), std::nullopt)) accept(send, *grant);
    if (send.state == PendingSend::State::granted) write(send);
  }
}

// False while the message must wait for a credit, or for room.
bool Outbox::admit(const Message& message) {
  if (credits_ == 0 || pending_.size() == kCredits) return false;
  Arena::Lease copy;
  if (is_eager(message) && !pair_.frames().fits_inline(message.header.size)) {
    copy = pair_.hub().outbound().take(sizeof(Frame) + message.header.size);
    if (!copy) return false;
  }
  --credits_;
  pending_.push_back({.message = message, .copy = std::move(copy)});
  return true;
}

void Outbox::send_eagerly(PendingSend& send, bool signal) {
  const Frame frame = pair_.frame_for(Frame::Kind::eager, send.message.header);
  QueuePair& frames = pair_.frames();
  Ticket& ticket = send.tickets[pair_.frame_path()];
  if (std::byte* copy = send.copy.get()) {
    std::memcpy(copy, &frame, sizeof frame);
    std::memcpy(copy + sizeof frame, send.message.data, frame.size);
    ticket = frames.send({{copy, sizeof frame + frame.size}, frames.rail().outbound_key()}, signal);
  } else {
    ticket = frames.send_inline(frame, {send.message.data, frame.size}, signal);
  }
  send.state = PendingSend::State::posted;
}

void Outbox::offer(PendingSend& send, bool signal) {
  const Header header = send.message.header;
  send.region = region_of(send.message.data, header.size);
  const Frame frame =
      pair_.frame_for(Frame::Kind::offer, header, pair_.paths_near(send.region.get()));
  send.tickets[pair_.frame_path()] = pair_.frames().send_inline(frame, {}, signal);
}

void Outbox::add_credits(size_t credits) {
  credits_ += credits;
  if (credits_ > kCredits) fail_on_bad_frame("too many credits");
}

void Outbox::on_grant(const Frame& frame, const Target& target) {
  if (frame.size <= kLargestEager || frame.paths == 0 || frame.paths >> pair_.paths().size() != 0 ||
      std::popcount(frame.paths) > most_stripes(frame.size)) {
    fail_on_bad_frame("a malformed grant");
  }
  const Grant grant = {frame.header(), frame.paths, target};
  const uint32_t index = target.message - finished_;
  // A receiver that expects the wrong message may grant one that has gone eagerly.
  const bool is_late = finished_ - target.message <= kCredits;
  if (index < pending_.size()) {
    accept(pending_[index], grant);
  } else if (index - pending_.size() < kCredits) {
    early_grant(index) = grant;
  } else if (!is_late) {
    fail_on_bad_frame("a grant that fits no message");
  }
}

// The receiver will find a difference in the headers for itself, and report it.
void Outbox::accept(PendingSend& send, const Grant& grant) {
  if (grant.header != send.message.header) return;
  if (send.state != PendingSend::State::offered)
    fail_on_bad_frame("a second grant for one message");
  send.grant = grant;
  send.state = PendingSend::State::granted;
}

// A payload that cannot be pinned is copied here and no earlier, so that it occupies the arena only
// during the write.
void Outbox::write(PendingSend& send) {
  const auto& [header, paths, target] = send.grant;
  std::span<const std::byte> rest(send.message.data, header.size);
  if (!pair_.pin(send.region.get(), paths, false)) {
    send.copy = pair_.hub().outbound().take(rest.size());
    if (!send.copy) return;
    std::memcpy(send.copy.get(), rest.data(), rest.size());
    rest = {send.copy.get(), rest.size()};
  }

  const size_t stripe = stripe_bytes(rest.size(), paths);
  uint64_t address = target.address;
  for (size_t path = 0; path < pair_.paths().size(); ++path) {
    if (!has(paths, path)) continue;
    QueuePair& queue_pair = *pair_.paths()[path];
    const Source source = {
        rest.first(std::min(stripe, rest.size())),
        send.copy ? queue_pair.rail().outbound_key() : pair_.pinned(*send.region, path).lkey};
    send.tickets[path] = queue_pair.write(source, address, target.keys[path], target.message);
    rest = rest.subspan(source.bytes.size());
    address += stripe;
  }
  send.state = PendingSend::State::posted;
}

bool Outbox::is_delivered(const PendingSend& send) const {
  if (send.state != PendingSend::State::posted) return false;
  for (size_t path = 0; path < pair_.paths().size(); ++path) {
    if (!pair_.paths()[path]->has_completed(send.tickets[path])) return presumed_delivered_;
  }
  return true;
}

size_t Outbox::collect() {
  size_t finished = 0;
  for (; !pending_.empty() && is_delivered(pending_.front()); ++finished) pending_.pop_front();
  finished_ += finished;
  // An earlier message may be waiting for the room that later ones hold.
  for (PendingSend& send : pending_) {
    if (send.copy && is_delivered(send)) send.copy.reset();
  }
  return finished;
}

}  // namespace convoke::verbs
