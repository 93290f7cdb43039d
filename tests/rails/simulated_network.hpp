// Two hosts' kernels and the rails between them, on a simulated clock. A connection has a send
// buffer, a receive buffer and slow start, and shares its link evenly. Nothing is lost, unless
// a test stalls or resets a connection.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>

#include "transports/tcp/frame.hpp"
#include "transports/tcp/network.hpp"

namespace convoke::tcp::simulation {

using namespace std::chrono_literals;

inline constexpr Duration kStep = 250us;
inline constexpr Duration kKernelTick = 4ms;

struct Link {
  double mbits = 0;
  Duration round_trip = 0ms;
  double flow_mbits = 1e9;  // the cap on each flow
  int neighbours = 0;       // other flows of the same host, which always have something to send
  int strangers = 0;        // and those of other hosts
  bool refuses_flows = false;

  std::array<double, 2> interface_bytes = {};  // by the end that sends
  std::array<uint64_t, 2> payload = {};
};

// One direction of a connection.
struct Pipe {
  static constexpr uint64_t kSendBuffer = 2'600'000;
  static constexpr uint64_t kReceiveBuffer = 3'000'000;

  struct Piece {
    std::string bytes;  // empty if they are not kept
    size_t size = 0;
    size_t taken = 0;
  };

  uint64_t unsent() const { return written - static_cast<uint64_t>(transmitted); }
  uint64_t room_in_receiver() const { return read + kReceiveBuffer - written + unsent(); }
  bool has_ended() const { return reset || (shut_down && arrived == written); }

  double may_transmit() const {
    const uint64_t window = 14'600 + acknowledged - (written - unsent() - acknowledged);
    return reset ? 0 : static_cast<double>(std::min({unsent(), window, room_in_receiver()}));
  }

  std::deque<Piece> pieces;
  std::deque<std::pair<Time, uint64_t>> arrivals, acknowledgements;
  uint64_t written = 0, arrived = 0, acknowledged = 0, read = 0;
  double transmitted = 0;
  uint64_t unsent_limit = kSendBuffer;
  Duration busy{}, network_busy{};
  bool shut_down = false;
  bool reset = false;
  bool reader_has_gone = false;
};

struct Wire {
  bool is_open() const { return !pipes[0].reader_has_gone || !pipes[1].reader_has_gone; }

  Link& link;
  std::array<Pipe, 2> pipes;  // by the end that writes
  bool is_stalled = false;
};

class SimulatedSocket final : public Socket {
 public:
  SimulatedSocket(Wire& wire, int end, bool keeps_payload)
      : wire_(wire), end_(end), keeps_payload_(keeps_payload) {}

  ~SimulatedSocket() override { out().shut_down = in().reader_has_gone = true; }

  size_t write(std::span<iovec> parts) override {
    size_t total = 0;
    for (const iovec& part : parts) {
      const size_t size = std::min(part.iov_len, room(out().unsent_limit));
      if (size == 0) break;
      const bool is_padding = has_padding_ && out().written < kPaddingBytes;
      const bool keep = !is_padding && (keeps_payload_ || part.iov_len <= sizeof(Frame));
      out().pieces.push_back({{static_cast<const char*>(part.iov_base), keep ? size : 0}, size});
      out().written += size;
      if (!is_padding) wire_.link.payload[end_] += size;
      total += size;
    }
    return total;
  }

  size_t read(std::span<std::byte> wanted) override { return take(wanted.data(), wanted.size()); }
  size_t discard(size_t most) override { return take(nullptr, most); }
  bool has_room() override { return room(out().unsent_limit / 2) > 0 && !has_hung_up(); }
  bool has_hung_up() const override { return in().has_ended(); }
  bool is_drained() const override { return has_hung_up() && in().read == in().arrived; }
  void limit_unsent(size_t bytes) override {
    out().unsent_limit = bytes > 0 ? bytes : Pipe::kSendBuffer;
  }
  void acknowledge() override {}
  void shut_down() override { out().shut_down = true; }

  os::TcpFlow status() override {
    const Pipe& pipe = out();
    return {.delivered = pipe.acknowledged,
            .backlog = pipe.written - pipe.acknowledged,
            .unsent = pipe.unsent(),
            .busy = pipe.busy,
            .network_busy = pipe.network_busy,
            .round_trip = wire_.link.round_trip,
            .is_responsive = !has_hung_up() && !pipe.shut_down,
            .peer_has_closed = has_hung_up(),
            .is_over = pipe.reset};
  }

  void expect_padding() { has_padding_ = true; }
  size_t unread() const { return in().arrived - in().read; }
  void reset() { in().reset = out().reset = true; }
  void stall() { wire_.is_stalled = true; }

 private:
  Pipe& out() const { return wire_.pipes[end_]; }
  Pipe& in() const { return wire_.pipes[1 - end_]; }

  size_t room(uint64_t unsent_limit) const {
    const Pipe& pipe = out();
    if (pipe.reset || pipe.unsent() >= unsent_limit) return 0;
    return std::min(Pipe::kSendBuffer - (pipe.written - pipe.acknowledged),
                    pipe.unsent_limit - pipe.unsent());
  }

  size_t take(std::byte* to, size_t most) {
    Pipe& pipe = in();
    const size_t total = std::min(most, pipe.arrived - pipe.read);
    for (size_t done = 0; done < total;) {
      Pipe::Piece& piece = pipe.pieces.front();
      const size_t size = std::min(total - done, piece.size - piece.taken);
      if (to != nullptr && !piece.bytes.empty()) {
        std::memcpy(to + done, &piece.bytes[piece.taken], size);
      }
      done += size;
      piece.taken += size;
      if (piece.taken == piece.size) pipe.pieces.pop_front();
    }
    pipe.read += total;
    return total;
  }

  Wire& wire_;
  int end_;
  bool keeps_payload_;
  bool has_padding_ = false;
};

class World {
 public:
  // One end's view. End 0 dials the even rails, and end 1 the odd ones.
  struct Host final : Network {
    Host(World& world, int end) : world(world), end(end) {}

    Time now() override { return world.now; }
    void dial_flow(size_t rail) override { world.dial(rail, true); }
    bool has_arrivals() const override { return !arrivals.empty(); }
    std::vector<Arrival> take_arrivals() override { return std::exchange(arrivals, {}); }

    void dial_rails() override {
      for (size_t rail = 1; rail < world.links.size(); ++rail) {
        if (dials(rail)) world.dial(rail, false);
      }
    }

    uint64_t interface_bytes(size_t rail) override {
      return static_cast<uint64_t>(world.links[rail].interface_bytes[end]);
    }

    bool dials(size_t rail) const { return static_cast<int>(rail % 2) == end; }

    World& world;
    int end;
    std::vector<Arrival> arrivals;
  };

  World(std::vector<Link> rails, bool keeps_payload)
      : links(std::move(rails)), keeps_payload_(keeps_payload) {}

  Wire& add_wire(size_t rail) { return wires_.emplace_back(Wire{links[rail]}); }

  std::array<std::unique_ptr<Socket>, 2> connect(size_t rail, bool has_padding) {
    Wire& wire = add_wire(rail);
    std::array<std::unique_ptr<Socket>, 2> sockets;
    for (const int end : {0, 1}) {
      auto socket = std::make_unique<SimulatedSocket>(wire, end, keeps_payload_);
      if (has_padding) socket->expect_padding();
      sockets[end] = std::move(socket);
    }
    if (wrap) wrap(sockets);
    return sockets;
  }

  void at(Time time, std::function<void()> action) { events_.emplace(time, std::move(action)); }

  size_t connections(size_t rail) const {
    return std::ranges::count_if(wires_,
                                 [&](const Wire& wire) { return &wire.link == &links[rail]; });
  }

  void step() {
    now += kStep;
    while (!events_.empty() && events_.begin()->first <= now)
      events_.extract(events_.begin()).mapped()();
    std::erase_if(wires_, [](const Wire& wire) { return !wire.is_open(); });
    for (const int end : {0, 1}) {
      for (Link& link : links) transmit(link, end);
      for (Wire& wire : wires_) deliver(wire, wire.pipes[end]);
    }
  }

  std::vector<Link> links;
  Time now;
  size_t flows_dialled = 0;
  std::function<void(std::array<std::unique_ptr<Socket>, 2>&)> wrap;  // each new connection

 private:
  void dial(size_t rail, bool is_further_flow) {
    flows_dialled += is_further_flow ? 1 : 0;
    events_.emplace(now + 3 * links[rail].round_trip, [=, this] {
      const bool fails = is_further_flow && links[rail].refuses_flows;
      std::array<std::unique_ptr<Socket>, 2> sockets;
      if (!fails) sockets = connect(rail, true);
      for (Host& host : hosts) {
        if (fails && !host.dials(rail)) continue;
        host.arrivals.push_back(
            {rail, is_further_flow, host.dials(rail), std::move(sockets[host.end])});
      }
    });
  }

  void transmit(Link& link, int end) {
    constexpr double kBytesPerStepAndMbit = std::chrono::duration<double>(kStep).count() * 1e6 / 8;
    std::vector<Pipe*> pipes;
    for (Wire& wire : wires_) {
      if (&wire.link == &link) pipes.push_back(&wire.pipes[end]);
    }
    std::ranges::sort(pipes, {}, &Pipe::may_transmit);
    double left = link.mbits * kBytesPerStepAndMbit;
    auto flows = static_cast<double>(pipes.size() + link.neighbours + link.strangers);
    for (Pipe* pipe : pipes) {
      const double bytes =
          std::min({pipe->may_transmit(), left / flows--, link.flow_mbits * kBytesPerStepAndMbit});
      if (bytes == 0) continue;
      left -= bytes;
      link.interface_bytes[end] += bytes;
      pipe->transmitted = std::min<double>(pipe->transmitted + bytes, pipe->written);
      pipe->arrivals.emplace_back(now + link.round_trip / 2, pipe->written - pipe->unsent());
    }
    if (link.neighbours > 0) link.interface_bytes[end] += left * link.neighbours / flows;
  }

  void deliver(Wire& wire, Pipe& pipe) const {
    if (wire.is_stalled) return;
    if (now.time_since_epoch() % kKernelTick == 0ms && pipe.written > pipe.acknowledged) {
      pipe.busy += kKernelTick;
      if (pipe.room_in_receiver() > 0) pipe.network_busy += kKernelTick;
    }
    for (; !pipe.reset && !pipe.arrivals.empty() && pipe.arrivals[0].first <= now;
         pipe.arrivals.pop_front()) {
      pipe.arrived = pipe.arrivals[0].second;
      pipe.acknowledgements.emplace_back(now + wire.link.round_trip / 2, pipe.arrived);
    }
    for (; !pipe.acknowledgements.empty() && pipe.acknowledgements[0].first <= now;
         pipe.acknowledgements.pop_front()) {
      pipe.acknowledged = pipe.acknowledgements[0].second;
    }
    // As Linux does, a byte that nobody will read ends both directions.
    if (pipe.reader_has_gone && pipe.arrived > pipe.read) {
      wire.pipes[0].reset = wire.pipes[1].reset = true;
    }
  }

  bool keeps_payload_;
  std::list<Wire> wires_;
  std::multimap<Time, std::function<void()>> events_;

 public:
  std::array<Host, 2> hosts = {Host(*this, 0), Host(*this, 1)};  // last, since they hold sockets
};

}  // namespace convoke::tcp::simulation
