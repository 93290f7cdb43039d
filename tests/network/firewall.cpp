// Hidden from a plain run, since these need nftables and the right to make a network namespace.
#include <sched.h>

#include <cstdlib>

#include "rig.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

void enter_new_namespace() {
  REQUIRE(::unshare(CLONE_NEWNET) == 0);
  REQUIRE(std::system("ip link set lo up") == 0);
}

void add_rule(const std::string& hook, const std::string& rule) {
  const std::string command = text(
      "nft 'add table inet t; add chain inet t c {{ type filter hook {} priority 0; }}; "
      "add rule inet t c {}'",
      hook, rule);
  REQUIRE(std::system(command.c_str()) == 0);
}

}  // namespace

TEST_CASE("a firewall's rejection of a route that once worked is not death", "[.firewall]") {
  const std::string address = GENERATE("127.0.0.1", "::1");
  const std::string hook = GENERATE("input", "output");
  CAPTURE(address, hook);
  enter_new_namespace();
  Rig rig(2, Placement::apart);
  rig[1].listeners = Listeners::open({.interfaces = {"lo"}}, list_interfaces());
  rig.peers[1].port = rig[1].listeners.port;
  rig.hosts[1]->addresses = {ip(address)};
  rig.start();
  rig.connect(0, 1, kControl);

  add_rule(hook, text("tcp dport {} reject", rig.peers[1].port));
  const DialFailure failure = rig.fail_to_connect(0, 1, kLane);
  CHECK_FALSE(failure.member_gone);
  CHECK_THAT(failure.attempts, contains("rejected by a firewall"));

  REQUIRE(std::system("nft delete table inet t") == 0);
  rig[1].end();
  CHECK(rig.fail_to_connect(0, 1, kLane).member_gone);
}

TEST_CASE("a host whose packets vanish stops responding", "[.firewall]") {
  const std::string hook = GENERATE("input", "output");
  CAPTURE(hook);
  enter_new_namespace();
  Rig rig(2, Placement::apart);
  rig.start();
  rig.connect(0, 1, kControl);
  CHECK(rig[0].network->host_responds(1));

  add_rule(hook, "drop");
  rig[0].network->send(1, "heartbeat");
  rig.run_until([&] { return !rig[0].network->host_responds(1); });
  CHECK(rig[0].seen.closed.empty());

  REQUIRE(std::system("nft delete table inet t") == 0);
  rig.run_until([&] { return rig[0].network->host_responds(1) && !rig[1].seen.frames.empty(); });
}

}  // namespace convoke::network
