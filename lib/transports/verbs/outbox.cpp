#include "transports/verbs/outbox.hpp"

#include <cstring>

namespace convoke::verbs {
namespace {

bool is_eager(const Message& message) { return message.header.size <= kLargestEager; }

}  // namespace

void Outbox::advance(std::span<const Message> queue) {
  for (Flight& flight : flights_) {
    if (flight.state == Flight::State::granted) write(flight);
  }

  const size_t first = flights_.size();
  while (flights_.size() < queue.size() && admit(queue[flights_.size()])) continue;
  for (size_t i = first; i < flights_.size(); ++i) {
    // Work requests complete in order, so only the last frame of the batch is signalled.
    const bool signal = i + 1 == flights_.size();
    Flight& flight = flights_[i];
    is_eager(flight.message) ? send_eagerly(flight, signal) : offer(flight, signal);
    if (const auto grant = std::exchange(early_grant(i), std::nullopt)) accept(flight, *grant);
    if (flight.state == Flight::State::granted) write(flight);
  }
}

// False while the message must wait for a credit, or for room.
bool Outbox::admit(const Message& message) {
  if (credits_ == 0 || flights_.size() == kCredits) return false;
  Arena::Lease copy;
  if (is_eager(message) && !pair_.frames().fits_inline(message.header.size)) {
    copy = pair_.hub().outbound().take(sizeof(Frame) + message.header.size);
    if (!copy) return false;
  }
  --credits_;
  flights_.push_back({.message = message, .copy = std::move(copy)});
  return true;
}

void Outbox::send_eagerly(Flight& flight, bool signal) {
  const Frame frame = pair_.frame_for(Frame::Kind::eager, flight.message.header);
  QueuePair& frames = pair_.frames();
  Ticket& ticket = flight.tickets[pair_.frame_path()];
  if (std::byte* copy = flight.copy.get()) {
    std::memcpy(copy, &frame, sizeof frame);
    std::memcpy(copy + sizeof frame, flight.message.data, frame.size);
    ticket = frames.send({{copy, sizeof frame + frame.size}, frames.rail().outbound_key()}, signal);
  } else {
    ticket = frames.send_inline(frame, {flight.message.data, frame.size}, signal);
  }
  flight.state = Flight::State::posted;
}

void Outbox::offer(Flight& flight, bool signal) {
  const Header header = flight.message.header;
  flight.region = region_of(flight.message.data, header.size);
  const Frame frame =
      pair_.frame_for(Frame::Kind::offer, header, pair_.paths_near(flight.region.get()));
  flight.tickets[pair_.frame_path()] = pair_.frames().send_inline(frame, {}, signal);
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
  if (index < flights_.size()) {
    accept(flights_[index], grant);
  } else if (index - flights_.size() < kCredits) {
    early_grant(index) = grant;
  } else if (!is_late) {
    fail_on_bad_frame("a grant that fits no message");
  }
}

// The receiver will find a difference in the headers for itself, and report it.
void Outbox::accept(Flight& flight, const Grant& grant) {
  if (grant.header != flight.message.header) return;
  if (flight.state != Flight::State::offered) fail_on_bad_frame("a second grant for one message");
  flight.grant = grant;
  flight.state = Flight::State::granted;
}

// A payload that cannot be pinned is copied here and no earlier, so that it occupies the arena only
// during the write.
void Outbox::write(Flight& flight) {
  const auto& [header, paths, target] = flight.grant;
  std::span<const std::byte> rest(flight.message.data, header.size);
  if (!pair_.pin(flight.region.get(), paths, false)) {
    flight.copy = pair_.hub().outbound().take(rest.size());
    if (!flight.copy) return;
    std::memcpy(flight.copy.get(), rest.data(), rest.size());
    rest = {flight.copy.get(), rest.size()};
  }

  const size_t stripe = stripe_bytes(rest.size(), paths);
  uint64_t address = target.address;
  for (size_t path = 0; path < pair_.paths().size(); ++path) {
    if (!has(paths, path)) continue;
    QueuePair& queue_pair = *pair_.paths()[path];
    const Source source = {
        rest.first(std::min(stripe, rest.size())),
        flight.copy ? queue_pair.rail().outbound_key() : pair_.pinned(*flight.region, path).lkey};
    flight.tickets[path] = queue_pair.write(source, address, target.keys[path], target.message);
    rest = rest.subspan(source.bytes.size());
    address += stripe;
  }
  flight.state = Flight::State::posted;
}

bool Outbox::is_delivered(const Flight& flight) const {
  if (flight.state != Flight::State::posted) return false;
  for (size_t path = 0; path < pair_.paths().size(); ++path) {
    if (!pair_.paths()[path]->has_completed(flight.tickets[path])) return presumed_delivered_;
  }
  return true;
}

size_t Outbox::collect() {
  size_t finished = 0;
  for (; !flights_.empty() && is_delivered(flights_.front()); ++finished) flights_.pop_front();
  finished_ += finished;
  // An earlier message may be waiting for the room that later ones hold.
  for (Flight& flight : flights_) {
    if (flight.copy && is_delivered(flight)) flight.copy.reset();
  }
  return finished;
}

}  // namespace convoke::verbs
