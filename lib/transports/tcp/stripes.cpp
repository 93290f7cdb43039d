#include "transports/tcp/stripes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"

namespace convoke::tcp {
namespace {

// Idle sockets are probed no more than once a second.
constexpr Duration kLeastPatience = std::chrono::seconds(3);
constexpr Duration kCheckInterval = std::chrono::milliseconds(500);

constexpr size_t kGreetingBytes = 1;

size_t write_zeros(Stream& stream, size_t size) {
  static constexpr std::array<std::byte, 4096> kZeros = {};
  Gather<kTrialBytes / kZeros.size()> gather(0);
  for (size_t at = 0; at < size; at += kZeros.size()) {
    gather.add(kZeros.data(), std::min(kZeros.size(), size - at));
  }
  return stream.write(gather.parts());
}

}  // namespace

Stripes::Stripes(Stream& first, std::shared_ptr<RailSource> source, int peer)
    : source_(std::move(source)), peer_(peer) {
  rails_[0] = {.name = "the first", .stream = &first, .greeted = true};
}

bool Stripes::send(const Message& message) {
  if (!sending_) plan(message);
  bool done = true;
  for (Rail& rail : rails_) {
    Piece& piece = rail.outgoing;
    if (piece.done()) continue;
    const size_t preamble = rail.owned ? 0 : sizeof(Preamble);
    Gather<2> gather(piece.moved);
    gather.add(&*sending_, preamble);
    gather.add(message.data + piece.offset, piece.size - preamble);
    piece.moved += rail.stream->write(gather.parts());
    done &= piece.done();
  }
  if (done) sending_.reset();
  return done;
}

void Stripes::plan(const Message& message) {
  adopt_new_rails();
  Split split;
  split.payload[0] = message.header.size;
  if (watch_) {
    const Time now = Clock::now();
    small_writes_ = 0;
    shares_.learn(read_flows(), now);
    split = shares_.split(message.header.size, now, awaiting_padding());
  }
  size_t offset = 0;
  for (size_t i = 0; i < kMostRails; ++i) {
    Rail& rail = rails_[i];
    // Padding never waits for room: the peer is told how much there was room for.
    if (split.padding[i] > 0) split.padding[i] = write_zeros(*rail.stream, split.padding[i]);
    rail.outgoing = {offset, split.payload[i] + (i == 0 ? sizeof(Preamble) : 0)};
    offset += split.payload[i];
  }
  sending_ = Preamble{{message.header.tag, message.header.size | kStriped}, split};
}

// A run of them keeps rail 0 busy without showing its speed.
void Stripes::note_small_messages() {
  constexpr uint64_t kRun = 4;
  if (!watch_ || ++small_writes_ != kRun) return;
  shares_.learn(read_flows(), Clock::now());
  shares_.forget_first_flow();
}

Flows Stripes::read_flows() {
  Flows flows;
  for (size_t i = 0; i < kMostRails; ++i) {
    Rail& rail = rails_[i];
    skip_padding(rail);
    if (rail.greeted) flows[i] = os::read_flow(rail.stream->fd());
  }
  return flows;
}

bool Stripes::read_split(size_t size) {
  Split split;
  if (!rails_[0].stream->read_whole(split)) return false;
  adopt_new_rails();
  size_t offset = 0;
  for (size_t i = 0; i < kMostRails; ++i) {
    Rail& rail = rails_[i];
    if ((split.payload[i] > 0 && rail.stream == nullptr) ||
        split.padding[i] > (rail.owned ? kTrialBytes : 0)) {
      fail(CONVOKE_ERROR_SYSTEM,
           "rank {} put {} bytes and {} of padding on rail {}, which cannot take them", peer_,
           split.payload[i], split.padding[i], i);
    }
    rail.padding_to_read += split.padding[i];
    rail.incoming = {offset, split.payload[i]};
    offset += split.payload[i];
  }
  if (offset != size) {
    fail(CONVOKE_ERROR_SYSTEM, "rank {} split a message of {} bytes into pieces of {} in all",
         peer_, size, offset);
  }
  receiving_ = true;
  return true;
}

bool Stripes::place(std::byte* destination) {
  bool done = true;
  for (Rail& rail : rails_) {
    Piece& piece = rail.incoming;
    if (skip_padding(rail) && !piece.done()) {
      piece.moved +=
          rail.stream->read({destination + piece.offset + piece.moved, piece.size - piece.moved});
      // The sender takes the time until the acknowledgement for the rail's.
      if (piece.done() && watch_) os::acknowledge_now(rail.stream->fd());
    }
    done &= piece.done();
  }
  done = done && !padding_endangers_payload();
  receiving_ = !done;
  return done;
}

RailSet Stripes::awaiting_padding() const {
  RailSet rails;
  for (size_t i = 0; i < kMostRails; ++i) rails[i] = rails_[i].padding_to_read > 0;
  return rails;
}

// Padding that came after this process had exited would reset its rail, and so drop what the rail
// had still to deliver.
bool Stripes::padding_endangers_payload() const {
  for (size_t i = 0; i < kMostRails; ++i) {
    const Rail& rail = rails_[i];
    if (rail.padding_to_read == 0 || rail.stream == nullptr || rail.stream->closed()) continue;
    const auto flow = os::read_flow(rail.stream->fd());
    if (flow && shares_.holds_payload(i, *flow)) return true;
  }
  return false;
}

// True once the rail's next byte is payload.
bool Stripes::skip_padding(Rail& rail) {
  if (rail.padding_to_read == 0) return true;
  const size_t skipped = rail.stream->discard(rail.padding_to_read);
  rail.greeted |= skipped > 0;
  rail.padding_to_read -= skipped;
  return rail.padding_to_read == 0;
}

// A rail's first payload comes at least a message after its greeting. So a rank that was asleep on
// rail 0 alone has moved, and armed again, before it must wait for another.
void Stripes::adopt_new_rails() {
  if (!source_) return;
  for (RailSource::Rail& arrival : source_->take()) {
    if (!start_watching()) return;
    Rail& rail = rails_[arrival.number];
    rail.name = std::move(arrival.name);
    rail.owned = std::make_unique<Stream>(std::move(arrival.socket));
    rail.stream = rail.owned.get();
    write_zeros(*rail.stream, kGreetingBytes);
    rail.padding_to_read = kGreetingBytes;
    watch_->changes.add(rail.stream->fd());
    os::probe_when_idle(rail.stream->fd(), source_->peer_timeout() / 2);
  }
}

// A rank that is short of descriptors does without rails.
bool Stripes::start_watching() try {
  if (watch_) return true;
  const int first = rails_[0].stream->fd();
  Watch watch{};
  watch.changes.add(first);
  watch.changes.add(watch.timer.ring_in(kCheckInterval).fd);
  os::probe_when_idle(first, source_->peer_timeout() / 2);
  watch_ = std::move(watch);
  return true;
} catch (const Error& error) {
  log(CONVOKE_LOG_INFO, "cannot use further rails to rank {}: {}", peer_, error.message);
  return false;
}

// A peer that has gone closes rail 0 first, perhaps, while its last pieces are still on their way.
bool Stripes::closed() const {
  const auto has_lost = [this](Piece Rail::*piece) {
    return std::ranges::any_of(rails_, [piece](const Rail& rail) {
      return !(rail.*piece).done() && rail.stream->closed();
    });
  };
  if (broken_) return true;
  if (receiving_) return has_lost(&Rail::incoming);
  return rails_[0].stream->closed() || has_lost(&Rail::outgoing);
}

bool Stripes::wind_down() {
  bool done = true;
  for (size_t i = 0; i < kMostRails; ++i) {
    if (rails_[i].stream == nullptr || rails_[i].stream->wind_down()) continue;
    const auto flow = os::read_flow(rails_[i].stream->fd());
    done &= flow && !shares_.holds_payload(i, *flow);
  }
  return done;
}

std::optional<pollfd> Stripes::arm() {
  if (!watch_) return std::nullopt;
  const pollfd handle = watch_->changes.arm();
  const Time now = Clock::now();
  if (now >= watch_->next_check) {
    look_for_silence(now);
    watch_->next_check = now + kCheckInterval;
    watch_->timer.ring_in(kCheckInterval);
  }
  return handle;
}

// Heartbeats take one way between two hosts, and so say nothing of the others.
void Stripes::look_for_silence(Time now) {
  for (size_t i = 0; i < kMostRails; ++i) {
    Rail& rail = rails_[i];
    const auto flow = rail.stream != nullptr ? os::read_flow(rail.stream->fd()) : std::nullopt;
    if (!flow) continue;
    // A path may lose large packets alone, and go on carrying acknowledgements.
    const bool has_moved = std::exchange(rail.delivered, flow->delivered) != flow->delivered;
    const bool stuck = !has_moved && !flow->answers && shares_.holds_payload(i, *flow);
    rail.stuck_since = stuck ? std::min(rail.stuck_since, now) : kNever;

    const bool awaited = i == 0 || !rail.incoming.done();
    const Duration silence =
        std::max(stuck ? now - rail.stuck_since : Duration(), awaited ? flow->silence : Duration());
    if (silence < std::max(source_->peer_timeout(), kLeastPatience)) continue;
    log(CONVOKE_LOG_WARNING, "a rail to rank {} ({}) has carried nothing for {}", peer_, rail.name,
        describe(silence));
    broken_ = true;
  }
}

}  // namespace convoke::tcp
