"""Which interfaces carry a job's data, by their byte counters. The puppets check every result."""

import re
import resource
import time
from functools import partial

from faults import drop
from harness import ClusterTest, main, program
from stage import LARGE, SMALL, Group, Puppet, store_of

MIB = 1 << 20
CALL_BYTES = 4 * LARGE  # what each of two ranks sends in one allreduce
CONTROL_BYTES = 200_000  # more than all that is not payload or padding
MOST_CALLS = 300


class RailTest(ClusterTest):
    def two_hosts(self, *speeds):
        """They have an interface for each speed, in Mbit/s."""
        self.hosts = [self.cluster.add_host(f"node-{index}") for index in range(2)]
        self.links = [self.cluster.add_link(*self.hosts, mbits=mbits) for mbits in speeds]
        return self.hosts

    def start(self, **env):
        self.group = Group(Puppet(host, env) for host in self.hosts)
        self.group.expect_members(self.group.create(store_of(self.group)))

    def start_on_first_link(self, **env):
        """Otherwise, on a loaded machine, any link may win the race for the first connection."""
        drop(self.hosts[0], "iifname eth1 meta l4proto tcp")
        self.start(**env)
        self.group.do("allreduce", count=SMALL)
        self.hosts[0].nft("flush ruleset")

    def sent_during(self, action):
        """The bytes that each interface of the first host sends."""
        host = self.hosts[0]
        before = [host.traffic(name).sent for name in host.interfaces]
        action()
        after = [host.traffic(name).sent for name in host.interfaces]
        return [end - start for start, end in zip(before, after, strict=True)]

    def allreduce(self, repeat=1):
        return self.sent_during(lambda: self.group.do("allreduce", count=LARGE, repeat=repeat))

    def expect_shares(self, *wanted, margin=0.1, action=None):
        """Rails come when they come, and shares take time to settle."""
        for _ in range(MOST_CALLS):
            sent = self.sent_during(action) if action else self.allreduce()
            shares = [part / sum(sent) for part in sent]
            if all(abs(a - b) < margin for a, b in zip(shares, wanted, strict=True)):
                return
        self.fail(f"the interfaces' shares are {shares}, not {wanted}")


class Sharing(RailTest):
    def test_a_backlog_of_small_messages_takes_every_rail(self):
        self.two_hosts(50, 50)
        self.start()

        def exchange():
            self.group.do("allreduce", count=8000, repeat=30)

        self.expect_shares(0.5, 0.5, margin=0.25, action=exchange)

    def test_small_calls_leave_a_slow_first_rail(self):
        for slow, count in (({"round_trip_ms": 20}, SMALL), ({"mbits": 2}, 250)):
            with self.subTest(slow):
                self.hosts = [self.cluster.add_host(f"node-{index}") for index in range(2)]
                self.links = [self.cluster.add_link(*self.hosts, **link) for link in (slow, {})]
                self.start_on_first_link()
                calls = partial(self.group.do, "allreduce", count=count, repeat=50)
                self.expect_shares(0, 1, action=calls)
                self.group.finish()

    def test_shares_follow_the_links_as_they_change(self):
        self.two_hosts(200, 50, 200)
        self.start(CONVOKE_SECRET="sesame")
        self.expect_shares(4 / 9, 1 / 9, 4 / 9, margin=0.07)
        self.links[0].shape(50)
        self.links[1].shape(200)
        self.expect_shares(1 / 9, 4 / 9, 4 / 9, margin=0.07)
        self.group.finish()

    def test_every_collective_is_right_over_rails(self):
        a, b = self.two_hosts(None, None, None)
        self.cluster.launch([program("collectives")], [a, b, a]).check()
        self.assertGreater(sum(link.traffic(a).sent > MIB for link in self.links), 1)

    def test_sends_take_both_rails_and_outlive_their_sender(self):
        self.two_hosts(200, 200)
        self.start()

        def send(then=lambda sender: None):
            receipt = self.group[1].begin("recv", peer=0, count=LARGE)
            self.group[0].do("send", peer=1, count=LARGE)
            then(self.group[0])
            receipt.succeed()

        self.expect_shares(0.5, 0.5, action=send)
        send(then=lambda sender: sender.begin("exit", abruptly=1))

    def test_either_host_may_be_the_one_that_can_dial(self):
        for deaf in (0, 1):
            drop(self.two_hosts(200, 200)[deaf], "iifname eth1 tcp flags == syn")
            self.start()
            self.expect_shares(0.5, 0.5)

    def test_two_interfaces_on_one_subnet(self):
        self.cluster.add_network(mbits=200)
        self.hosts = self.cluster.add_hosts(2)
        for host in self.hosts:
            host.make_arp_strict()
            self.cluster.network.attach(host)
        self.start()
        self.expect_shares(0.5, 0.5)

    def test_two_interfaces_that_face_one(self):
        network = self.cluster.add_network(mbits=200)
        a, b = self.hosts = self.cluster.add_hosts(2)
        a.make_arp_strict()
        network.attach(a)
        network.shape(b, 1000)
        self.start()
        self.expect_shares(0.5, 0.5)

    def test_a_routed_rail_over_ipv6(self):
        a, b = self.two_hosts(200, 200)
        for host, own, other in ((a, 1, 2), (b, 2, 1)):
            host.shell(f"""
                ip address flush dev eth1
                ip address add fd00:{own}::1/64 dev eth1 nodad
                ip route add fd00:{other}::/64 dev eth1""")
        self.start()
        self.expect_shares(0.5, 0.5)


class Flows(RailTest):
    def connections(self):
        """Of the first host, that have carried more than control messages and padding."""
        sockets = self.hosts[0].shell("ss -Htin state established")
        return sum(int(sent) > MIB // 2 for sent in re.findall(r"bytes_acked:(\d+)", sockets))

    def stream_until(self, condition):
        for _ in range(MOST_CALLS // 10):
            self.group.do("broadcast", count=4 * LARGE)
            if condition():
                return
        self.fail(f"{self.connections()} connections carry payload")

    def test_a_long_link_gets_several(self):
        self.cluster.add_network(mbits=400, round_trip_ms=60)
        self.hosts = self.cluster.add_hosts(2)
        self.start(CONVOKE_SECRET="sesame")
        self.stream_until(lambda: self.connections() >= 3)
        self.group.finish()

    def test_so_does_one_that_caps_each_flow_whichever_host_can_dial(self):
        for deaf in (0, 1):
            self.two_hosts(None)
            self.links[0].cap_flows(50, 200)
            drop(self.hosts[deaf], "tcp dport != 29500 tcp flags == syn")
            self.start()
            self.stream_until(lambda: self.connections() >= 4)
            self.group.finish()

    def test_a_flow_that_does_not_help_is_closed(self):
        self.two_hosts(200)
        self.start(CONVOKE_LOG="debug")
        self.group.do("allreduce", count=SMALL)
        before = [puppet.entries("fd") for puppet in self.group]
        self.stream_until(lambda: "has a further flow" in self.group[0].process.output)
        self.stream_until(lambda: self.connections() == 1)
        for puppet, descriptors in zip(self.group, before, strict=True):
            self.assertLessEqual(puppet.entries("fd"), descriptors + 2)  # to sleep on

    def test_a_rank_with_few_descriptors_left_does_without(self):
        for short in (0, 1):
            self.hosts = [self.cluster.add_host(f"node-{index}") for index in range(2)]
            self.cluster.add_link(*self.hosts, round_trip_ms=40)
            self.start(CONVOKE_LOG="debug")
            limit = self.group[short].entries("fd") + 8
            resource.prlimit(self.group[short].pid, resource.RLIMIT_NOFILE, (limit, limit))
            self.stream_until(lambda: any("cannot dial" in p.process.output for p in self.group))
            self.assertEqual(self.connections(), 1)
            self.group.finish()


class Restraint(RailTest):
    def test_a_few_small_messages_open_no_rail(self):
        self.two_hosts(None, None)
        self.start(CONVOKE_LOG="debug")
        self.group.do("allreduce", count=SMALL, repeat=200)
        self.assertNotIn("has a rail", self.group[0].process.output)
        self.allreduce()
        self.group[0].process.expect("has a rail")

    def test_more_addresses_on_one_interface_open_no_rail(self):
        self.hosts = self.cluster.add_hosts(2, ipv6=True)
        for index, host in enumerate(self.hosts):
            host.shell(f"ip address add 10.9.0.{index + 1}/24 dev eth0 label eth0:1")
        self.start(CONVOKE_LOG="debug")
        self.allreduce(repeat=10)
        self.assertIn("reaches rank 1 over tcp", self.group[0].process.output)
        self.assertNotIn("has a rail", self.group[0].process.output)

    def test_an_excluded_interface_is_no_rail(self):
        self.two_hosts(200, 200, 200)
        self.start(CONVOKE_INTERFACES="^eth1")
        self.expect_shares(0.5, 0, 0.5)
        self.assertLess(self.hosts[0].traffic("eth1").sent, 1000)

    def test_a_rail_that_loses_large_packets_gets_no_payload(self):
        self.two_hosts(None, None)
        self.start_on_first_link(CONVOKE_LOG="debug")
        for host in self.hosts:
            drop(host, "iifname eth1 meta length > 1000")
        self.allreduce()
        self.group[0].process.expect("has a rail to rank 1: eth1 to 10.200.2.2")
        self.assertGreater(self.allreduce(repeat=5)[0], 5 * CALL_BYTES)
        self.group.finish()


class Failures(RailTest):
    def test_a_peer_that_is_slow_to_read_is_waited_for_asleep(self):
        self.two_hosts(200, 200)
        self.start(CONVOKE_PEER_TIMEOUT="5s", CONVOKE_LOG="debug")
        self.expect_shares(0.5, 0.5)
        call = self.group[0].begin("broadcast", count=8 * LARGE, thread=1)
        time.sleep(1)
        (before,) = self.group[0].do("cpu_time")
        time.sleep(6)
        (after,) = self.group[0].do("cpu_time")
        self.group[1].do("broadcast", count=8 * LARGE)
        call.succeed()
        self.assertLess(after - before, 1e9)
        for puppet in self.group:
            self.assertNotRegex(puppet.process.output, "goes on with|warning")

    def test_a_killed_peer_is_named(self):
        self.two_hosts(200, 200)
        self.start()
        self.expect_shares(0.5, 0.5)
        call = self.group[0].begin("allreduce", count=LARGE, repeat=0)
        self.group[1].begin("allreduce", count=LARGE, repeat=0)
        self.group[1].kill()
        self.group.expect_blame([call], "PEER_LOST", [1], "died")


if __name__ == "__main__":
    main()
