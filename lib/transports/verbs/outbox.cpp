#include "transports/verbs/outbox.hpp"

#include <cstring>

namespace convoke::verbs {
namespace {

bool is_eager(const Message& message) { return message.header.size <= kLargestEager; }

Frame frame_for(const Message& message, Frame::Kind kind, RailSet rails = 0) {
  return {kind, rails, 0, static_cast<uint32_t>(message.header.size), message.header.tag};
}

}  // namespace

void Outbox::advance(std::span<const Message> queue) {
  for (Flight& flight : flights_) {
    if (flight.state == Flight::State::granted) write(flight);
  }

  // One signal, on the last eager message, vouches for all of the batch.
  const size_t first = flights_.size();
  size_t last_eager = 0;
  for (size_t i = first; i < queue.size() && admit(queue[i]); ++i) {
    if (is_eager(queue[i])) last_eager = i;
  }
  for (size_t i = first; i < flights_.size(); ++i) {
    is_eager(queue[i]) ? send_eagerly(flights_[i], i == last_eager) : offer(flights_[i]);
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
  const Frame frame = pair_.stamp(frame_for(flight.message, Frame::Kind::eager));
  QueuePair& frames = pair_.frames();
  Ticket& ticket = flight.tickets[pair_.frame_rail()];
  if (std::byte* copy = flight.copy.get()) {
    std::memcpy(copy, &frame, sizeof frame);
    std::memcpy(copy + sizeof frame, flight.message.data, frame.size);
    ticket = frames.send({{copy, sizeof frame + frame.size}, frames.rail().outbound_key()}, signal);
  } else {
    ticket = frames.send_inline(frame, {flight.message.data, frame.size}, signal);
  }
  flight.state = Flight::State::posted;
}

void Outbox::offer(Flight& flight) {
  flight.region = region_of(flight.message.data, flight.message.header.size);
  const RailSet preferred = pair_.rail_near(flight.region.get());
  pair_.frames().send_inline(pair_.stamp(frame_for(flight.message, Frame::Kind::offer, preferred)),
                             {}, false);
}

void Outbox::add_credits(size_t credits) {
  credits_ += credits;
  if (credits_ > kCredits) fail_on_bad_frame("too many credits");
}

void Outbox::on_grant(RailSet rails, const Target& target) {
  const auto flight = std::ranges::find(flights_, Flight::State::offered, &Flight::state);
  if (flight == flights_.end() || rails == 0 || rails >> pair_.rails().size() != 0 ||
      std::popcount(rails) > most_stripes(flight->message.header.size)) {
    fail_on_bad_frame("a grant that fits no offer");
  }
  flight->rails = rails;
  flight->target = target;
  flight->state = Flight::State::granted;
}

// A copy is made only now, so that it holds the arena for no longer than the write takes.
void Outbox::write(Flight& flight) {
  std::span<const std::byte> rest(flight.message.data, flight.message.header.size);
  if (!pair_.pin(flight.region.get(), flight.rails, false)) {
    flight.copy = pair_.hub().outbound().take(rest.size());
    if (!flight.copy) return;
    std::memcpy(flight.copy.get(), rest.data(), rest.size());
    rest = {flight.copy.get(), rest.size()};
  }

  const size_t stripe = stripe_bytes(rest.size(), flight.rails);
  uint64_t address = flight.target.address;
  for (size_t rail = 0; rail < pair_.rails().size(); ++rail) {
    if (!has(flight.rails, rail)) continue;
    QueuePair& queue_pair = *pair_.rails()[rail];
    const Source source = {
        rest.first(std::min(stripe, rest.size())),
        flight.copy ? queue_pair.rail().outbound_key() : pair_.pinned(*flight.region, rail).lkey};
    flight.tickets[rail] =
        queue_pair.write(source, address, flight.target.keys[rail], flight.target.immediate);
    rest = rest.subspan(source.bytes.size());
    address += stripe;
  }
  flight.state = Flight::State::posted;
}

bool Outbox::is_delivered(const Flight& flight) const {
  if (flight.state != Flight::State::posted) return false;
  for (size_t rail = 0; rail < pair_.rails().size(); ++rail) {
    if (!pair_.rails()[rail]->has_completed(flight.tickets[rail])) return presumed_delivered_;
  }
  return true;
}

size_t Outbox::collect() {
  size_t finished = 0;
  for (; !flights_.empty() && is_delivered(flights_.front()); ++finished) flights_.pop_front();
  // An earlier message may be waiting for the room that later ones hold.
  for (Flight& flight : flights_) {
    if (flight.copy && is_delivered(flight)) flight.copy.reset();
  }
  return finished;
}

}  // namespace convoke::verbs
