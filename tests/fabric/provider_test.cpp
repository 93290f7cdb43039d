// What the shared suite leaves out. test_fabric_providers.py runs these on each provider.
#include <csignal>

#include "memory/regions.hpp"
#include "transports/fabric/alarm.hpp"
#include "transports/fabric/library.hpp"
#include "transports/fabric/window.hpp"
#include "transports/stream.hpp"

namespace convoke::test {
namespace {

void on_signal(int /*signal*/) {}

std::vector<sighandler_t> handlers() {
  std::vector<sighandler_t> all;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    all.push_back(action.sa_handler);
  }
  return all;
}

// This comes first, while the library has yet to be loaded.
TEST_CASE("the program's signal handlers stay its own", "[provider]") {
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGINT, on_signal);
  const std::vector<sighandler_t> before = handlers();
  const Mesh mesh(CONVOKE_TRANSPORT_FABRIC, 2);
  CHECK(handlers() == before);
}

TEST_CASE("a handler that the program installs during a call to libfabric stays", "[provider]") {
  {
    const fabric::Shield shield;
    std::signal(SIGUSR1, on_signal);
  }
  CHECK(std::signal(SIGUSR1, SIG_DFL) == &on_signal);
}

TEST_CASE("naps start short and soon grow long, even if waking takes no time", "[provider]") {
  std::vector<Duration> naps;
  for (Duration quiet{}; naps.size() < 20; quiet += naps.back()) {
    naps.push_back(fabric::nap_after(quiet));
  }
  CHECK(naps.front() == 50us);
  CHECK(naps[13] > 2ms);
  CHECK(naps.back() == 10ms);
}

TEST_CASE("a receiver that takes nothing is sent no more than a window", "[provider]") {
  Mesh mesh(CONVOKE_TRANSPORT_FABRIC, 2);
  Letters letters(1);
  Stream stream{&mesh(0, 1), &mesh(1, 0)};
  for (int i = 0; i < 200; ++i) stream.messages.push_back(letters.write(8));
  const auto flood = [&] {
    stream.send();
    stream.receiver->peek();
  };
  repeat_until([&] { return stream.sent >= fabric::kWindowMessages; }, flood);
  for (int i = 0; i < 1000; ++i) flood();
  CHECK(stream.sent == fabric::kWindowMessages);
  drain(stream);
}

TEST_CASE("a message may be longer than the lane's largest", "[provider]") {
  Mesh mesh(CONVOKE_TRANSPORT_FABRIC, 2);
  Letters letters(2);
  const Message message{{1, letters.paper.size()}, letters.paper.data()};
  Stream stream{&mesh(0, 1), &mesh(1, 0), {message}};
  repeat_until([&] { return stream.receiver->peek() != nullptr; }, [&] { stream.send(); });
  Bytes inbox(letters.paper.size());
  bool received = false;
  repeat_until([&] { return received; },
               [&] {
                 stream.send();
                 received = receive_one(*stream.receiver, message.header, inbox.data());
               });
  CHECK(std::memcmp(inbox.data(), message.data, inbox.size()) == 0);
  repeat_until([&] { return stream.all_sent(); }, [&] { stream.send(); });
}

TEST_CASE("a payload may be asked for long after its sender has died", "[provider]") {
  Mesh mesh(CONVOKE_TRANSPORT_FABRIC, 2);
  Letters letters(3);
  Stream stream{&mesh(0, 1), &mesh(1, 0), {letters.write(kLargestMessage)}};
  const auto poll_for = [&](Duration span, auto also) {
    for (const Time end = from_now(span); Clock::now() < end; also()) stream.receiver->peek();
  };
  repeat_until([&] { return stream.receiver->peek() != nullptr; }, [&] { stream.send(); });
  poll_for(50ms, [&] { stream.send(); });
  mesh.kill(0);
  poll_for(50ms, [] {});
  repeat_until([&] { return stream.done() || stream.receiver->closed(Check::thorough); },
               [&] { stream.receive(); });
  stream.receiver->quiesce();
}

TEST_CASE("a provider without FI_HMEM says why it cannot reach a GPU", "[provider]") {
  Mesh mesh(CONVOKE_TRANSPORT_FABRIC, 2);
  Region region({}, DevicePages{});
  CHECK_THAT(mesh(0, 1).register_device_memory(region).value_or(""), contains("no FI_HMEM"));
}

TEST_CASE("the report names the provider, and the devices that are left out", "[provider]") {
  const std::vector<DeviceReport> reports = kFabric.report({{"unheard_of"}});
  REQUIRE(!reports.empty());
  CHECK_THAT(std::getenv("FI_PROVIDER"), Catch::Matchers::StartsWith(reports[0].name.substr(0, 3)));
  CHECK(reports[0].problem == "CONVOKE_RDMA_DEVICES leaves it out");
  CHECK(kFabric.report({}).at(0).problem.empty());
}

}  // namespace
}  // namespace convoke::test
