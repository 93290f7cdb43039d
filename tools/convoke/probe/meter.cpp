#include "probe/meter.hpp"

#include <chrono>
#include <cstring>

#include "base/time.hpp"
#include "comm.hpp"

namespace convoke::tool::probe {
namespace {

enum Tag { kPing, kBulk, kFinished };

constexpr size_t kPingBytes = 8;
constexpr size_t kFewestPings = 9;
constexpr size_t kMessageBytes = size_t{4} << 20;
constexpr size_t kSmallestBurst = size_t{256} << 10;
constexpr int kBursts = 3;

double seconds_since(Time start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

Meter::Meter(convoke_comm* comm) : comm_(comm), buffer_(kMessageBytes) {
  require(convoke_buffer_register(buffer_.data(), buffer_.size(), &registration_));
}

Meter::~Meter() { convoke_buffer_deregister(registration_); }

Link Meter::measure(Pair ranks, double seconds) {
  Link link{ranks};
  if (convoke_comm_rank(comm_) == ranks.second) {
    peer_ = ranks.first;
    finish(bandwidth(serve()));
    return link;
  }
  peer_ = ranks.second;
  deliver(0);  // connects
  const double there_and_back = round_trip(seconds / 10);
  // A burst ends with a round trip, which must be a small part of it.
  const double burst_seconds = std::max(seconds / (4 * (kBursts + 1)), 8 * there_and_back);
  link.microseconds = there_and_back / 2 * 1e6;
  link.bits_per_second_out = bandwidth(burst_seconds);
  finish(burst_seconds);
  link.bits_per_second_back = serve();

  convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
  require(convoke_comm_peer_info(comm_, peer_, &peer));
  link.transport = peer.transport;
  return link;
}

double Meter::round_trip(double seconds) {
  std::vector<double> round_trips;
  const Time start = Clock::now();
  while (round_trips.size() < kFewestPings || seconds_since(start) < seconds) {
    round_trips.push_back(deliver(0));
  }
  std::ranges::sort(round_trips);
  return round_trips[round_trips.size() / 2];
}

// Bursts double until they are long enough to time. Whatever else the machines are doing can only
// slow one down, so the fastest of that size counts.
double Meter::bandwidth(double burst_seconds) {
  deliver(kSmallestBurst);  // opens TCP's window, and spends what a shaper has saved up
  for (size_t bytes = kSmallestBurst;; bytes *= 2) {
    double fastest = deliver(bytes);
    for (int burst = 1; burst < kBursts && fastest >= burst_seconds; ++burst) {
      fastest = std::min(fastest, deliver(bytes));
    }
    if (fastest >= burst_seconds) return 8 * bytes / fastest;
  }
}

double Meter::deliver(size_t bytes) {
  const Time start = Clock::now();
  for (size_t sent = 0; sent < bytes; sent += kMessageBytes) {
    const size_t size = std::min(kMessageBytes, bytes - sent);
    require(convoke_send(comm_, buffer_.data(), size, CONVOKE_UINT8, peer_, kBulk, nullptr));
  }
  require(convoke_send(comm_, buffer_.data(), kPingBytes, CONVOKE_UINT8, peer_, kPing, nullptr));
  require(convoke_recv(comm_, buffer_.data(), kPingBytes, CONVOKE_UINT8, peer_, kPing, nullptr,
                       nullptr));
  return seconds_since(start);
}

double Meter::serve() {
  convoke_envelope envelope = CONVOKE_ENVELOPE_INIT;
  while (envelope.tag != kFinished) {
    require(convoke_recv(comm_, buffer_.data(), buffer_.size(), CONVOKE_UINT8, peer_,
                         CONVOKE_ANY_TAG, &envelope, nullptr));
    if (envelope.tag != kPing) continue;
    require(convoke_send(comm_, buffer_.data(), kPingBytes, CONVOKE_UINT8, peer_, kPing, nullptr));
  }
  double figure = 0;
  std::memcpy(&figure, buffer_.data(), sizeof figure);
  return figure;
}

void Meter::finish(double figure) {
  require(convoke_send(comm_, &figure, sizeof figure, CONVOKE_UINT8, peer_, kFinished, nullptr));
}

}  // namespace convoke::tool::probe
