// Shares against simulated links, on a simulated clock.
#include "transports/tcp/shares.hpp"

#include <cmath>
#include <deque>
#include <numeric>

#include "support/catch.hpp"

namespace convoke::tcp {
namespace {

constexpr size_t kTile = size_t{256} * 1024;
constexpr double kTick = 0.004;

// Sends tiles through links of these speeds, with two in flight, as the executor does.
struct Simulation {
  struct Link {
    double mbits;
    double written = 0;
    double delivered = 0;
    double busy = 0;
    double payload = 0;
  };

  explicit Simulation(const std::vector<double>& speeds) {
    for (const double mbits : speeds) links.push_back({mbits});
  }

  // Returns the Mbit/s achieved.
  double run(int tiles) {
    const double start = now;
    for (int tile = 0; tile < tiles; ++tile) {
      send();
      if (arrivals.size() < 2) continue;
      advance_to(arrivals.front());
      arrivals.pop_front();
    }
    return 8e-6 * kTile * tiles / (now - start);
  }

  void send() {
    const auto span = [](double seconds) { return Duration(static_cast<int64_t>(seconds * 1e9)); };
    Flows flows;
    for (size_t i = 0; i < links.size(); ++i) {
      const auto delivered = static_cast<uint64_t>(links[i].delivered);
      flows[i] = {delivered, static_cast<uint64_t>(links[i].written) - delivered,
                  span(std::floor(links[i].busy / kTick) * kTick)};
    }
    shares.learn(flows, Time(span(now)));
    const Split split = shares.split(kTile, Time(span(now)));
    if (std::accumulate(split.payload.begin(), split.payload.end(), size_t{0}) != kTile) {
      FAIL("the pieces do not add up");
    }

    double arrival = now;
    for (size_t i = 0; i < links.size(); ++i) {
      Link& link = links[i];
      link.written += split.padding[i] + split.payload[i];
      link.payload += split.payload[i];
      if (split.payload[i] > 0) arrival = std::max(arrival, now + time_to_drain(link));
    }
    arrivals.push_back(arrival);
  }

  static double time_to_drain(const Link& link) {
    return 8e-6 * (link.written - link.delivered) / link.mbits;
  }

  void advance_to(double time) {
    const double span = std::max(time - now, 0.0);
    for (Link& link : links) {
      const double needed = time_to_drain(link);
      link.busy += std::min(span, needed);
      link.delivered = needed <= span ? link.written : link.delivered + span * link.mbits / 8e-6;
    }
    now += span;
  }

  Shares shares;
  std::vector<Link> links;
  std::deque<double> arrivals;
  double now = 0;
};

TEST_CASE("a rail on which the peer's padding is still to come gets no payload") {
  Simulation simulation({400, 400});
  simulation.run(100);
  CHECK(simulation.shares.split(kTile, Time()).payload[1] > 0);
  CHECK(simulation.shares.split(kTile, Time(), RailSet().set(1)).payload[0] == kTile);
}

TEST_CASE("rails add up, whichever comes first") {
  const auto speeds = GENERATE(values<std::vector<double>>(
      {{400, 400}, {400, 100}, {100, 400}, {100e3, 25e3, 25e3, 10e3}, {10, 10, 10}}));
  CAPTURE(speeds);
  Simulation simulation(speeds);
  simulation.run(5000);
  CHECK(simulation.run(5000) > 0.95 * std::accumulate(speeds.begin(), speeds.end(), 0.0));
}

TEST_CASE("a very slow rail carries no payload, and a dead one none either") {
  Simulation simulation({400, GENERATE(1e-9, 0.1, 1.0, 10.0)});
  CHECK(simulation.run(5000) > 399);
  CHECK(simulation.links[1].payload == 0);
}

TEST_CASE("a very slow rail costs little, even as the first or when its trial is too short") {
  const auto speeds = GENERATE(values<std::vector<double>>({{1, 400}, {1e3, 100e3}, {100e3, 1e3}}));
  CAPTURE(speeds);
  Simulation simulation(speeds);
  const int tiles_in_two_seconds = static_cast<int>(std::max(speeds[0], speeds[1]));
  simulation.run(tiles_in_two_seconds);
  CHECK(simulation.run(std::max(tiles_in_two_seconds, 50000)) >
        0.9 * std::max(speeds[0], speeds[1]));
}

TEST_CASE("shares follow a rail that slows down and recovers") {
  Simulation simulation({400, 400});
  const size_t rail = GENERATE(0, 1);
  for (const double mbits : {400, 100, 5, 400}) {
    CAPTURE(rail, mbits);
    simulation.links[rail].mbits = mbits;
    simulation.run(10000);
    CHECK(simulation.run(2000) > 0.9 * (400 + mbits));
  }
}

}  // namespace
}  // namespace convoke::tcp
