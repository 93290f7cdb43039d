"""Payload never crosses eth0, which is the management network and holds the store."""

import json

from harness import ClusterTest, main
from stage import LARGE, PATIENCE, SMALL, Group, Puppet, settle, store_of

MIB = 1 << 20
CONTROL_BYTES = 200_000  # more than all that is not payload


class ManagementTest(ClusterTest):
    def two_hosts(self, data_links=1):
        self.hosts = self.cluster.add_hosts(2)
        self.links = [self.cluster.add_link(*self.hosts) for _ in range(data_links)]
        return self.hosts

    def add_default_routes(self):
        """Each host takes packets for any of its addresses, whichever interface they come by."""
        for host, gateway in zip(self.hosts, self.hosts[1:] + self.hosts[:1], strict=True):
            host.shell(f"""
                ip route add default via {gateway.ipv4}
                for file in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 > $file; done""")

    def start(self, placement=None, envs=None, patterns=("eth0",), **env):
        file = self.cluster.folder / "cluster.json"
        file.write_text(json.dumps({"version": 1, "management_interfaces": patterns}))
        placement = placement or self.hosts
        self.group = Group(
            Puppet(host, {"CONVOKE_TOPOLOGY": file, **env, **own})
            for host, own in zip(placement, envs or [{}] * len(placement), strict=True)
        )
        self.group.expect_members(self.group.create(store_of(self.group)))

    def take_down(self, interface="eth1"):
        for host in self.hosts:
            host.shell(f"ip link set {interface} down")

    def expect_no_payload(self):
        for host in self.hosts:
            self.assertLess(host.traffic("eth0").sent, CONTROL_BYTES)

    def expect_refusal(self, calls=None, cause="management network"):
        for call in calls or self.group.begin("allreduce", count=LARGE):
            reply = call.wait()
            self.assertEqual(reply.status, "PEER_LOST", reply.message)
            self.assertRegex(reply.message, f"{cause}.*never crosses .* management_interfaces")
        self.expect_no_payload()


class WithADataNetwork(ManagementTest):
    def test_payload_takes_the_direct_links(self):
        a, b, c = self.hosts = self.cluster.add_hosts(3)
        for pair in ((a, b), (b, c), (c, a)):
            self.cluster.add_link(*pair)
        self.add_default_routes()
        self.start()
        self.group.do("alltoall", count=LARGE // 4, repeat=3)
        self.expect_no_payload()
        for host in self.hosts:
            self.assertGreater(min(host.traffic(name).sent for name in ("eth1", "eth2")), 3 * MIB)
        self.group.finish()

    def test_an_advertised_management_name_is_passed_over(self):
        self.two_hosts()
        self.start(envs=[{"CONVOKE_ADVERTISE": host.name} for host in self.hosts])
        self.group.do("allreduce", count=LARGE)
        self.expect_no_payload()

    def test_other_changes_to_the_routes_do_no_harm(self):
        self.two_hosts()
        self.start()
        self.group.do("allreduce", count=LARGE)
        self.add_default_routes()
        self.cluster.add_link(*self.hosts)
        self.take_down("eth2")
        self.group.do("allreduce", count=LARGE)
        self.group.finish()

    def test_ranks_of_one_host_need_none(self):
        self.hosts = self.cluster.add_hosts(1)
        self.start(self.hosts * 2, CONVOKE_TRANSPORTS="tcp")
        self.group.do("allreduce", count=LARGE)
        self.group.finish()


class WithoutOne(ManagementTest):
    def test_it_is_down_from_the_start(self):
        self.two_hosts()
        self.take_down()
        self.start()
        self.expect_refusal()
        self.group.finish()

    def test_it_is_silent(self):
        for host in self.two_hosts():
            host.nft("""table inet firewall {
                chain input { type filter hook input priority 0; iifname eth1 drop; }
            }""")
        self.start(CONVOKE_PEER_TIMEOUT="4s")
        self.expect_refusal(cause=r"10\.200\.1\.\d:\d+ \(no answer\)")

    def test_tagged_messages_are_payload(self):
        self.two_hosts(data_links=0)
        self.start()
        sender, receiver = self.group
        self.expect_refusal(
            [sender.begin("send", peer=1, count=LARGE), receiver.begin("recv", peer=0, count=LARGE)]
        )

    def test_an_advertised_name_is_no_way_round(self):
        self.two_hosts(data_links=0)
        self.start(envs=[{"CONVOKE_ADVERTISE": host.name} for host in self.hosts])
        self.expect_refusal()

    def test_the_management_interface_counts_though_it_is_not_published(self):
        self.two_hosts()
        self.add_default_routes()
        for host in self.hosts:
            host.shell("ip route delete 10.200.1.0/24")
        self.start(CONVOKE_INTERFACES="eth1")
        self.expect_refusal()

    def test_one_host_has_lost_its_route_and_the_other_can_dial(self):
        self.two_hosts()
        self.add_default_routes()
        self.hosts[1].shell("ip route delete 10.200.1.0/24")
        self.start()
        self.expect_refusal(cause="leaves through the management interface eth0")

    def test_the_list_may_be_written_as_in_convoke_interfaces(self):
        self.two_hosts(data_links=0)
        for patterns in ("eno1,eth0", ["eno1 eth0,"], ["^ib0,ib1"]):
            with self.subTest(patterns):
                self.start(patterns=patterns)
                self.expect_refusal()
                self.group.finish()


class WhenItGoesDown(ManagementTest):
    def start_busy(self, data_links=1, **env):
        self.two_hosts(data_links)
        self.add_default_routes()
        self.start(**env)
        self.group.do("allreduce", count=SMALL)

    def test_an_open_connection_does_not_follow_the_default_route(self):
        self.start_busy(CONVOKE_PEER_TIMEOUT="2s")
        self.take_down()
        self.expect_refusal(cause="leaves through the management interface eth0")
        self.group.finish()

    def test_nor_does_one_that_has_payload_waiting(self):
        self.start_busy(CONVOKE_PEER_TIMEOUT="2s")
        self.links[0].shape(1)
        calls = self.group.begin("allreduce", count=LARGE)
        settle()
        self.take_down()
        self.expect_refusal(calls, cause="leaves through the management interface eth0")

    def test_nor_does_a_later_communicator(self):
        self.start_busy(CONVOKE_PEER_TIMEOUT="2s")
        self.take_down()
        self.expect_refusal(cause="eth0")
        self.group.shrink()
        self.expect_refusal()

    def test_another_rail_takes_over(self):
        for rail in ("eth1", "eth2"):
            self.start_busy(data_links=2)
            for _ in range(300):
                self.group.do("allreduce", count=LARGE)
                if self.hosts[0].traffic(rail).sent > 4 * MIB:
                    break
            self.group.do("allreduce", count=SMALL, repeat=3)
            self.take_down(rail)
            self.group.do("allreduce", count=LARGE, repeat=3)
            self.expect_no_payload()
            self.group.finish()

    def test_it_is_waited_for(self):
        self.start_busy()
        self.take_down()
        calls = self.group.begin("allreduce", count=LARGE)
        self.group[0].process.expect("lost its path from eth1", PATIENCE)
        for host in self.hosts:
            host.shell("ip link set eth1 up")
        for call in calls:
            call.succeed()
        self.expect_no_payload()


if __name__ == "__main__":
    main()
