// The multipath stream over resumable streams, on simulated links whose connections stall, are
// reset and move from link to link.
#include <sys/socket.h>

#include "network/failover/resumable_stream.hpp"
#include "rails/exchange.hpp"

namespace convoke::tcp::simulation {
namespace {

using network::ResumableStream;

// One end of a stream, and the connection that carries it now.
struct End final : network::Carrier {
  explicit End(std::unique_ptr<Socket> first) : socket(std::move(first)) {}

  ssize_t send(std::span<iovec> parts, int /*flags*/) override {
    return outcome(socket->write(parts), socket->status().is_over);
  }

  ssize_t receive(std::span<iovec> parts, int flags) override {
    const auto [data, most] = parts[0];
    const size_t size = (flags & MSG_TRUNC) != 0
                            ? socket->discard(most)
                            : socket->read({static_cast<std::byte*>(data), most});
    const bool was_reset = socket->status().is_over;
    return size == 0 && socket->is_drained() && !was_reset ? 0 : outcome(size, was_reset);
  }

  size_t unread() override { return simulated().unread(); }
  os::TcpFlow status() override { return socket->status(); }
  void shut_down() override { socket->shut_down(); }

  SimulatedSocket& simulated() const { return static_cast<SimulatedSocket&>(*socket); }

  static ssize_t outcome(size_t size, bool was_reset) {
    errno = was_reset ? ECONNRESET : EAGAIN;
    return size > 0 ? static_cast<ssize_t>(size) : -1;
  }

  std::unique_ptr<Socket> socket;
  ResumableStream stream{*this, true};
};

// What PlainSocket is to a real stream.
class ResumableSocket final : public Socket {
 public:
  explicit ResumableSocket(End& end) : end_(end), stream_(end.stream) {}
  ~ResumableSocket() override { stream_.shut_down(); }

  size_t write(std::span<iovec> parts) override { return stream_.send(parts); }
  size_t read(std::span<std::byte> wanted) override {
    iovec part = {wanted.data(), wanted.size()};
    return wanted.empty() ? 0 : stream_.receive({&part, 1});
  }
  size_t discard(size_t most) override { return stream_.discard(most); }
  bool has_room() override {
    return stream_.state() == ResumableStream::State::open && !stream_.is_replaying() &&
           end_.socket->has_room();
  }
  bool has_hung_up() const override { return stream_.has_hung_up(); }
  bool is_drained() const override { return stream_.is_drained(); }
  bool was_read_interrupted() const override { return stream_.was_read_interrupted(); }
  os::TcpFlow status() override { return stream_.status(); }
  void limit_unsent(size_t bytes) override { end_.socket->limit_unsent(bytes); }
  void acknowledge() override {}
  void shut_down() override { stream_.shut_down(); }

 private:
  End& end_;
  ResumableStream& stream_;
};

// Plays both control threads for one stream. A move's steps come at random times, and it may be
// broken off after any of them, as when its own new connection fails.
struct Keeper {
  Keeper(std::unique_ptr<Socket> a, std::unique_ptr<Socket> b)
      : ends{End(std::move(a)), End(std::move(b))} {}

  void take_step(World& world, std::mt19937& random) {
    End& first = ends[leader];
    End& second = ends[1 - leader];
    switch (step++) {
      case 0:
        return first.stream.suspend();
      case 1:
        return second.stream.suspend();
      case 2:
      case 3:
        return detach(step == 3 ? 1 - leader : leader);
      case 4:
        wire = &world.add_wire(random() % world.links.size());
        is_detour = random() % 2 == 0;
        return resume(leader);
      default:
        resume(1 - leader);
        step = kIdle;
        ++moves;
    }
  }

  void detach(int end) {
    received[end] = ends[end].stream.detach();
    ends[end].simulated().reset();
  }

  void resume(int end) {
    REQUIRE(ends[end].stream.can_resume(received[1 - end]));
    ends[end].socket = std::make_unique<SimulatedSocket>(*wire, end, true);
    ends[end].stream.resume(received[1 - end], is_detour);
  }

  void play(World& world, std::mt19937& random, uint32_t steps_between_faults) {
    for (End& end : ends) {
      if (end.stream.is_replaying()) end.stream.flush();
    }
    const bool has_fault = random() % steps_between_faults == 0;
    const bool breaks_off = step != kIdle && random() % 200 == 0;
    if (breaks_off && step == 5) ends[leader].simulated().reset();
    if (has_fault && step == kIdle) {
      SimulatedSocket& socket = ends[random() % 2].simulated();
      if (random() % 3 != 0) random() % 2 == 0 ? socket.reset() : socket.stall();
    }
    if (breaks_off || (has_fault && step == kIdle)) {
      step = 0;
      leader = static_cast<int>(random() % 2);
    }
    if (step != kIdle && random() % (step == 0 ? 100 : 10) == 0) take_step(world, random);
  }

  static constexpr int kIdle = -1;

  std::array<End, 2> ends;
  int step = kIdle;
  int leader = 0;
  std::array<uint64_t, 2> received = {};
  Wire* wire = nullptr;
  bool is_detour = false;
  int moves = 0;
};

// Puts each of the world's new connections under a Keeper.
void keep_connections(World& world, std::list<Keeper>& keepers) {
  world.wrap = [&keepers](std::array<std::unique_ptr<Socket>, 2>& sockets) {
    Keeper& keeper = keepers.emplace_back(std::move(sockets[0]), std::move(sockets[1]));
    for (const int end : {0, 1}) sockets[end] = std::make_unique<ResumableSocket>(keeper.ends[end]);
  };
}

TEST_CASE("random messages come whole and in order, while their connections fail at random") {
  const uint64_t seeds = sample_size({.sanitized = 4, .usual = 40, .soak = 1000});
  int moves = 0;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    World world(random_links(random), true);
    std::list<Keeper> keepers;
    keep_connections(world, keepers);
    const uint32_t steps_between_faults = one_of(random, 1000, 4000);
    exchange_at_random(world, random, [&] {
      for (Keeper& keeper : keepers) keeper.play(world, random, steps_between_faults);
    });
    for (World::Host& host : world.hosts) host.arrivals.clear();
    for (const Keeper& keeper : keepers) moves += keeper.moves;
  }
  CHECK(moves > 2 * static_cast<int>(seeds));
}

// The receiver's kernel acknowledges the padding on the new connection, so the sender uses the rail
// before the receiver's lane can read any of it.
TEST_CASE("a receiver waits for a new rail that only the sender has resumed") {
  const bool sender_leaves = GENERATE(false, true);
  CAPTURE(sender_leaves);
  World world({{.mbits = 200}, {.mbits = 200}}, true);
  std::list<Keeper> keepers;
  keep_connections(world, keepers);
  std::array<std::optional<Stream>, 2> ends = open_streams(world);
  const auto run = [&](const auto& each_step) {
    for (const Time until = world.now + 500ms; world.now < until; world.step()) each_step();
  };

  world.hosts[1].dial_rails();
  run([&] { ends[1]->peek(); });
  Keeper& rail = keepers.back();
  for (const int end : {0, 1}) rail.detach(end);
  rail.wire = &world.add_wire(1);
  rail.resume(0);
  run([&] { ends[0]->peek(); });

  const std::vector<std::byte> paper(kLargest, std::byte{1});
  Player sender;
  Player receiver = {.inbox = std::vector<std::byte>(8 * kLargest)};
  for (size_t offset = 0; offset < receiver.inbox.size(); offset += kLargest) {
    sender.messages.push_back({{offset, kLargest}, paper.data()});
    receiver.receives.push_back({{offset, kLargest}, &receiver.inbox[offset]});
  }
  std::mt19937 random(0);
  const auto exchange = [&] {
    if (ends[0]) sender.play(*ends[0], random);
    if (sender_leaves && sender.has_finished()) ends[0].reset();
    receiver.play(*ends[1], random);
  };
  run(exchange);
  REQUIRE(sender.has_finished());
  REQUIRE(!receiver.has_finished());
  rail.resume(1);
  run(exchange);
  CHECK(receiver.has_finished());
  CHECK(receiver.inbox == std::vector(receiver.inbox.size(), paper[0]));
}

}  // namespace
}  // namespace convoke::tcp::simulation
