#include "probe/meter.hpp"

#include <chrono>
#include <cstring>

#include "base/time.hpp"
#include "comm.hpp"

namespace convoke::tool::probe {
namespace {

enum Tag { kPing, kBulk, kFinished };  // a ping gives the size of the bulk that follows it

constexpr size_t kFewestPings = 9;
constexpr size_t kMessageBytes = size_t{4} << 20;
constexpr size_t kSmallestBurst = size_t{256} << 10;
constexpr int kBursts = 3;
constexpr double kRoundTripsInBurst = 10;

double seconds_since(Time start) { return seconds_in(Clock::now() - start); }

}  // namespace

Meter::Meter(convoke_comm* comm) : comm_(comm), buffer_(kMessageBytes) {
  require(convoke_buffer_register(buffer_.data(), buffer_.size(), &registration_));
}

Meter::~Meter() { convoke_buffer_deregister(registration_); }

Link Meter::ping(Pair ranks, double seconds) {
  if (!is_first(ranks)) return serve<Link>();
  const Link link = time_pings(ranks, seconds);
  finish(link);
  return link;
}

Link Meter::measure(Pair ranks, double seconds) {
  if (!is_first(ranks)) {
    finish(bandwidth(serve<Timing>()));
    return {ranks};
  }
  Link link = time_pings(ranks, seconds);
  const double round_trip = 2 * link.microseconds / 1e6;
  const Timing timing{std::max(seconds / (4 * (kBursts + 1)), kRoundTripsInBurst * round_trip),
                      link.quickest_round_trip / 1e6};
  link.bits_per_second_out = bandwidth(timing);
  finish(timing);
  link.bits_per_second_back = serve<double>();
  return link;
}

bool Meter::is_first(Pair ranks) {
  const bool first = convoke_comm_rank(comm_) == ranks.first;
  peer_ = first ? ranks.second : ranks.first;
  return first;
}

Link Meter::time_pings(Pair ranks, double seconds) {
  deliver(0);  // connects
  std::vector<double> round_trips;
  const Time start = Clock::now();
  while (round_trips.size() < kFewestPings || seconds_since(start) < seconds / 10) {
    round_trips.push_back(deliver(0) * 1e6);
  }
  std::ranges::sort(round_trips);
  convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
  require(convoke_comm_peer_info(comm_, peer_, &peer));
  return {.ranks = ranks,
          .transport = peer.transport,
          .microseconds = round_trips[round_trips.size() / 2] / 2,
          .quickest_round_trip = round_trips.front(),
          .is_encrypted = (peer.flags & CONVOKE_PEER_ENCRYPTED) != 0};
}

// Bursts grow until they are long enough to time. Other load can only slow one down, so the fastest
// of that size counts.
double Meter::bandwidth(Timing timing) {
  // The link is idle for two round trips: while the messages are offered, and for the answer.
  const auto time = [&](uint64_t bytes) { return deliver(bytes) - 2 * timing.round_trip; };
  deliver(kSmallestBurst);  // opens TCP's window, and uses up a traffic shaper's burst
  for (uint64_t bytes = kSmallestBurst;;) {
    double fastest = time(bytes);
    for (int burst = 1; burst < kBursts && fastest >= timing.burst; ++burst) {
      fastest = std::min(fastest, time(bytes));
    }
    if (fastest >= timing.burst) return 8 * bytes / fastest;
    bytes *= fastest < timing.burst / 3 ? 4 : 2;
  }
}

double Meter::deliver(uint64_t bytes) {
  const Time start = Clock::now();
  require(convoke_send(comm_, &bytes, sizeof bytes, CONVOKE_UINT8, peer_, kPing, nullptr));
  move_bulk(Direction::send, bytes);
  require(convoke_recv(comm_, &bytes, sizeof bytes, CONVOKE_UINT8, peer_, kPing, nullptr, nullptr));
  return seconds_since(start);
}

// All the messages start at once. One after another, each would leave the link idle for a round
// trip.
void Meter::move_bulk(Direction direction, uint64_t bytes) {
  std::vector<RequestHandle> requests;
  for (uint64_t moved = 0; moved < bytes; moved += kMessageBytes) {
    const size_t size = std::min<uint64_t>(kMessageBytes, bytes - moved);
    convoke_request* request = nullptr;
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.flags = CONVOKE_OPTION_AWAITED;
    options.request = &request;
    require(direction == Direction::send
                ? convoke_send(comm_, buffer_.data(), size, CONVOKE_UINT8, peer_, kBulk, &options)
                : convoke_recv(comm_, buffer_.data(), size, CONVOKE_UINT8, peer_, kBulk, nullptr,
                               &options));
    requests.emplace_back(request, convoke_request_free);
  }
  for (const RequestHandle& request : requests) {
    require(convoke_request_wait(request.get(), CONVOKE_NO_TIMEOUT));
  }
}

template <class Result>
Result Meter::serve() {
  const auto received = [this]<class Value>(Value value) {
    std::memcpy(&value, buffer_.data(), sizeof value);
    return value;
  };
  while (true) {
    convoke_envelope envelope = CONVOKE_ENVELOPE_INIT;
    require(convoke_recv(comm_, buffer_.data(), buffer_.size(), CONVOKE_UINT8, peer_,
                         CONVOKE_ANY_TAG, &envelope, nullptr));
    if (envelope.tag == kFinished) return received(Result{});
    const uint64_t bytes = received(uint64_t{});
    move_bulk(Direction::receive, bytes);
    require(convoke_send(comm_, &bytes, sizeof bytes, CONVOKE_UINT8, peer_, kPing, nullptr));
  }
}

template <class Result>
void Meter::finish(Result result) {
  require(convoke_send(comm_, &result, sizeof result, CONVOKE_UINT8, peer_, kFinished, nullptr));
}

}  // namespace convoke::tool::probe
