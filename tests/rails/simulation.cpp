// The whole stream against simulated links, on a simulated clock.
#include <numeric>

#include "rails/exchange.hpp"

namespace convoke::tcp::simulation {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

struct Pair : World {
  explicit Pair(std::vector<Link> rails) : World(std::move(rails), false) {}

  // Sends so many bytes from end 0, or from both, with one receive posted at a time. Returns the
  // Mbit/s in each direction. As in a reduction, neither gets more than `window` messages ahead.
  double call(size_t bytes, size_t message_size = kLargest, bool both_ways = false) {
    const size_t count = bytes / message_size;
    const std::vector<Message> messages(count, {{0, message_size}, buffer.data()});
    std::array<size_t, 2> sent = {0, both_ways ? 0 : count};
    std::array<size_t, 2> received = sent;
    const Time start = now;
    while (received[0] < count || received[1] < count) {
      for (const int from : {0, 1}) {
        const size_t ready = std::min(count, received[1 - from] + window) - sent[from];
        if (ready > 0) sent[from] += ends[from]->send({&messages[sent[from]], ready});
        Stream& to = *ends[1 - from];
        const Receive receive = {messages[0].header, buffer.data()};
        while (received[from] < count && to.peek() != nullptr && to.receive({&receive, 1}) == 1) {
          ++received[from];
        }
      }
      step();
      if (now - start > 100s) FAIL("the call never ends");
    }
    return 8e-6 * static_cast<double>(bytes) / std::chrono::duration<double>(now - start).count();
  }

  double call_for(Duration time, size_t bytes = 32 * kMiB) {
    const Time start = now;
    double calls = 0;
    for (; now < start + time; ++calls) call(bytes);
    return 8e-6 * calls * static_cast<double>(bytes) /
           std::chrono::duration<double>(now - start).count();
  }

  size_t window = 1'000'000;
  std::vector<std::byte> buffer = std::vector<std::byte>(kLargest);
  std::array<std::optional<Stream>, 2> ends = open_streams(*this);
};

std::vector<Link> links_of(const std::vector<double>& speeds) {
  std::vector<Link> links;
  links.reserve(speeds.size());
  for (const double mbits : speeds) links.push_back({mbits});
  return links;
}

TEST_CASE("rails add up, whichever comes first, and for messages of any size", "[nosan]") {
  const auto speeds = GENERATE(values<std::vector<double>>(
      {{400, 400}, {400, 100}, {100, 400}, {2000, 500, 500, 200}, {10, 10, 10}}));
  const size_t message_size = GENERATE(values<size_t>({kLargest, 8192, 1000}));
  CAPTURE(speeds, message_size);
  const double sum = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  const auto half_a_second = static_cast<size_t>(sum * 1e6 / 16);
  Pair pair(links_of(speeds));
  pair.call(4 * half_a_second, message_size);
  CHECK(pair.call(2 * half_a_second, message_size) > 0.9 * sum);
}

TEST_CASE("a very slow rail carries no payload, and a dead one none either") {
  Pair pair(links_of({400, GENERATE(1e-9, 0.1, 1.0, 10.0)}));
  CHECK(pair.call_for(10s) > 395);
  CHECK(pair.links[1].payload[0] == 0);
}

TEST_CASE("a very slow rail costs little, even as the first or when its trial is too short") {
  const auto speeds = GENERATE(values<std::vector<double>>({{1, 400}, {600, 20e3}, {20e3, 600}}));
  CAPTURE(speeds);
  Pair pair(links_of(speeds));
  pair.call_for(2s);
  CHECK(pair.call_for(3s) > 0.9 * std::max(speeds[0], speeds[1]));
}

TEST_CASE("the shares follow a rail that slows down and recovers", "[nosan]") {
  Pair pair(links_of({400, 400}));
  const size_t rail = GENERATE(0, 1);
  for (const double mbits : {400, 100, 5, 400}) {
    CAPTURE(rail, mbits);
    pair.links[rail].mbits = mbits;
    pair.call_for(mbits == 400 ? 25s : 3s);
    CHECK(pair.call_for(2s) > 0.9 * (400 + mbits));
  }
}

TEST_CASE("a rail that was silent for long is at full speed as soon as it is back") {
  Pair pair(links_of({400, 400}));
  pair.call_for(2s);
  pair.links[1].mbits = 1e-9;
  pair.at(pair.now + 20s, [&] { pair.links[1].mbits = 400; });
  pair.call(32 * kMiB);
  pair.call_for(1s);
  CHECK(pair.call_for(1s) > 720);
}

TEST_CASE("small messages leave a slow first rail, with no large one to show the way", "[nosan]") {
  const auto [slow, quick] = GENERATE(
      values<std::pair<Link, Link>>({{{1000, 40ms}, {1000}}, {{1000, 40ms}, {20}}, {{1}, {1000}}}));
  const bool slow_is_first = GENERATE(true, false);
  CAPTURE(slow.mbits, quick.mbits, slow_is_first);
  Pair pair(slow_is_first ? std::vector{slow, quick} : std::vector{quick, slow});
  while (pair.now < Time(10s)) pair.call(8, 8, true);
  const Link& unwanted = pair.links[slow_is_first ? 0 : 1];
  const auto before = unwanted.payload;
  for (int i = 0; i < 1000; ++i) pair.call(8, 8, true);
  CHECK(unwanted.payload == before);
  CHECK(pair.connections(0) == 1);
  CHECK(pair.connections(1) == 1);
}

TEST_CASE("a long link is full after one call", "[nosan]") {
  const Duration round_trip = GENERATE(20ms, 80ms);
  const bool both_ways = GENERATE(false, true);
  CAPTURE(round_trip.count(), both_ways);
  Pair pair({{1000, round_trip}});
  pair.call(128 * kMiB, kLargest, both_ways);
  for (int i = 0; i < 3; ++i) CHECK(pair.call(128 * kMiB, kLargest, both_ways) > 920);
}

TEST_CASE("a link that caps each flow is full after one call", "[nosan]") {
  const Duration round_trip = GENERATE(0ms, 20ms);
  Pair pair({{.mbits = 800, .round_trip = round_trip, .flow_mbits = 100}});
  pair.call(128 * kMiB);
  CHECK(pair.call_for(20s, 128 * kMiB) > 760);
  CHECK(pair.connections(0) == 8);

  SECTION("and the flows are closed once the cap has gone") {
    pair.links[0].flow_mbits = 1e9;
    for (int i = 0; i < 400 && pair.connections(0) == 8; ++i) pair.call_for(1s);
    for (int i = 0; i < 400 && pair.connections(0) > 4; ++i) pair.call_for(1s);
    CHECK(pair.connections(0) <= 4);
  }
}

TEST_CASE("so is one whose two directions wait for each other, though one has a head start",
          "[nosan]") {
  const size_t head_start = GENERATE(range(0, 12)) * kMiB;
  CAPTURE(head_start);
  Pair pair({{.mbits = 800, .flow_mbits = 100}});
  pair.call(head_start);
  pair.window = 16;
  pair.call(128 * kMiB, kLargest, true);
  CHECK(pair.call(128 * kMiB, kLargest, true) > 720);
}

TEST_CASE("flows that only take from others are closed again") {
  const auto [neighbours, strangers] =
      GENERATE(values<std::pair<int, int>>({{0, 0}, {2, 0}, {7, 0}, {0, 2}, {0, 3}}));
  CAPTURE(neighbours, strangers);
  Pair pair({{.mbits = 1000, .neighbours = neighbours, .strangers = strangers}});
  pair.call_for(strangers > 0 ? 30s : 2s);
  CHECK(pair.flows_dialled > 0);
  CHECK(pair.flows_dialled <= (strangers > 0 ? 10 : 1));
  CHECK(pair.connections(0) == 1);
}

TEST_CASE("a pair that is one of many on its interface tries no further flow") {
  Pair pair({{.mbits = 1000, .round_trip = GENERATE(0ms, 80ms), .neighbours = 39}});
  pair.call_for(3s, kMiB);
  CHECK(pair.flows_dialled == 0);
}

TEST_CASE("flows that cannot be opened are done without, and seldom tried again") {
  Pair pair({{.mbits = 1000, .round_trip = 80ms, .refuses_flows = true}});
  pair.call_for(15s);
  CHECK(pair.flows_dialled > 0);
  CHECK(pair.flows_dialled <= 2 * kMostFlows);
}

TEST_CASE("random messages cross random rails whole and in order, and outlive their sender") {
  const uint32_t seed = GENERATE(range(0U, 60U));
  CAPTURE(seed);
  std::mt19937 random(seed);
  World world(random_links(random), true);
  exchange_at_random(world, random, [] {});
}

}  // namespace
}  // namespace convoke::tcp::simulation
