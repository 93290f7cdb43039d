#include "status/history.hpp"

#include "reports.hpp"
#include "support/catch.hpp"

namespace convoke::status {
namespace {

const Time kStart = Time() + 1h;

TEST_CASE("a sample covers its window, and outlives the groups that it counted") {
  History history(kStart);
  Duration waiting{};
  for (int second = 1; second <= 200; ++second) {
    waiting += second > 190 ? 900ms : 100ms;
    const Progress group{.collectives = 5, .waited_for = {{3, 100ms}}};
    history.add({kStart + second * 1s, {{second, group}}, {waiting, waiting}});
  }
  const Sample recent = history.sample(kStatusWindow);
  CHECK(recent.span == 10s);
  CHECK(recent.calls == 50);
  CHECK(recent.waiting == 9s);
  CHECK(recent.waited_for.at(3) == 1s);
  const Sample minute = history.sample(kWarningWindow);
  CHECK(minute.span >= 60s);
  CHECK(minute.span <= 66s);
}

TEST_CASE("a receive that sits beside collectives is not waiting, until they stop") {
  History history(kStart);
  Progress group;
  group.stalls[1] = Stall{{.operation = Operation::recv}, kStart, {4}};
  for (int second = 1; second <= 10; ++second) {
    group.collectives = std::min(second, 7);
    history.add({kStart + second * 1s, {{0, group}}, {}, {second * 1s, second * 1s, true}});
  }
  const Sample sample = history.sample(kStatusWindow);
  CHECK(sample.waiting == 3s);
  CHECK(sample.stalled_for == 3s);
  CHECK(sample.waiting_for == std::vector{4});
}

TEST_CASE("lanes that wait at once count once") {
  using enum CallClock::State;
  CallClock clock;
  clock.change(LaneId::collectives, outside, working, kStart);
  clock.change(LaneId::collectives, outside, waiting, kStart + 1s);
  clock.change(LaneId::collectives, working, waiting, kStart + 2s);
  clock.change(LaneId::collectives, waiting, outside, kStart + 3s);
  CHECK(clock.read(LaneId::collectives, kStart + 5s).waiting == 4s);
  CHECK(clock.read(LaneId::collectives, kStart + 5s).in_calls == 5s);
  CHECK(clock.read(LaneId::messages, kStart + 5s).in_calls == 0s);
}

TEST_CASE("a short sample keeps the worst paths, and the sum of the rest") {
  Sample sample{.span = 10s};
  for (int host = 1; host <= 1000; ++host) {
    sample.paths.push_back({.interface = "eth0",
                            .peer_address = address_of(host),
                            .peer = host,
                            .counters = {.bytes = 10, .backlogged = host == 700 ? 9s : 1s}});
  }
  sample.shorten(3);
  REQUIRE(sample.paths.size() == 4);
  CHECK(sample.paths.front().peer == 700);
  CHECK(sample.paths.back().count == 997);
  CHECK(rails_of(sample).at(0).bits_per_second == 8000);
}

}  // namespace
}  // namespace convoke::status
