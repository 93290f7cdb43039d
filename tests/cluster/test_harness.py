"""The harness itself: tests that rely on it mean nothing unless its clusters are what they seem."""

import re
import signal
import socket
import sys

from harness import ClusterTest, main

PORT = 7000
SERVER = f"""
import socket
server = socket.create_server(("::", {PORT}), family=socket.AF_INET6, dualstack_ipv6=True)
print("listening", flush=True)
while True:
    peer, _ = server.accept()
    peer.sendall(bytes(100000))
    peer.close()
"""
CLIENT = f"""
import socket, sys
try:
    peer = socket.create_connection((sys.argv[1], {PORT}), timeout=float(sys.argv[2]))
    print(len(peer.makefile("rb").read()))
except OSError as error:
    print(type(error).__name__)
"""
PING = f"""
import socket, sys, time
def handshake():
    start = time.monotonic()
    with socket.create_connection((sys.argv[1], {PORT})) as peer:
        took = time.monotonic() - start
        peer.makefile("rb").read()
    return took
print(1000 * min(handshake(), handshake()))  # the first may wait for ARP
"""
FLOOD = f"""
import socket, sys
room = 2 * int(open("/proc/sys/net/core/rmem_max").read())
flood = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(room // 1000):
    flood.sendto(bytes(1400), (sys.argv[1], {PORT}))
"""


def serve(host):
    host.start([sys.executable, "-c", SERVER]).expect("listening")


def fetch(host, name, patience=60):
    return host.start([sys.executable, "-c", CLIENT, name, str(patience)]).check().strip()


def least_round_trip_ms(host, name):
    return float(host.start([sys.executable, "-c", PING, name]).check())


class Networks(ClusterTest):
    def test_the_sandbox_has_no_way_out(self):
        self.assertEqual([name for _, name in socket.if_nameindex() if "eth" in name], [])
        self.assertEqual(self.cluster.add_host().shell("ip route"), "")

    def test_hosts_reach_each_other_and_count_bytes(self):
        a, b = self.cluster.add_hosts(2, ipv6=True)
        self.assertEqual(b.shell("uname -n"), "node-1\n")
        serve(a)
        for name in (a.ipv4, a.ipv6, a.name):
            self.assertEqual(fetch(b, name), "100000")
        self.assertGreater(a.traffic().sent, 300000)
        self.assertGreater(b.traffic().received, 300000)
        self.assertLess(b.traffic().sent, 100000)

    def test_each_host_has_its_own_names_and_rules(self):
        a, b, c = self.cluster.add_hosts(3)
        serve(a)
        b.set_names(f"127.0.1.1 {a.name}")
        self.assertEqual(fetch(b, a.name), "ConnectionRefusedError")
        self.assertEqual(fetch(c, a.name), "100000")
        a.nft(f"""table inet firewall {{
            chain input {{ type filter hook input priority 0; ip saddr {c.ipv4} drop; }}
        }}""")
        self.assertEqual(fetch(b, a.ipv4), "100000")
        self.assertRegex(fetch(c, a.ipv4, patience=0.3), "(?i)timeout")

    def test_a_partition_is_silent_and_heals(self):
        a, b, c = self.cluster.add_hosts(3)
        serve(a)
        self.cluster.network.partition([a, b])
        self.assertEqual(fetch(b, a.ipv4), "100000")
        self.assertRegex(fetch(c, a.ipv4, patience=0.3), "(?i)timeout")
        self.cluster.network.heal()
        self.assertEqual(fetch(c, a.ipv4), "100000")

    def test_a_link_joins_two_hosts_alone(self):
        a, b, c = self.cluster.add_hosts(3)
        link = self.cluster.add_link(a, b, mbits=400, mtu=9000)
        serve(a)
        self.assertEqual(fetch(b, link.address(a)), "100000")
        self.assertEqual(fetch(c, link.address(a)), "OSError")
        self.assertGreater(link.traffic(a).sent, 100000)
        self.assertLess(a.traffic().sent, 100000)
        self.assertRegex(b.shell("ip link show eth1"), "mtu 9000 qdisc tbf")

    def test_a_limit_holds_back_the_packets_of_its_pair_alone(self):
        network = self.cluster.add_network(mbits=400)
        a, b, c = self.cluster.add_hosts(3)
        network.slow_pair(a, b, 5)
        serve(a)
        self.assertRegex(c.shell("tc qdisc show dev eth0"), "tbf .* rate 400Mbit")
        self.assertEqual(fetch(c, a.ipv4), "100000")
        self.assertIn("Sent 0 bytes", a.shell("tc -s class show dev eth0"))
        self.assertEqual(fetch(b, a.ipv4), "100000")
        self.assertRegex(a.shell("tc -s class show dev eth0"), r"(?s)rate 5Mbit.*Sent \d{6} bytes")

    def test_each_flow_has_a_cap_of_its_own(self):
        network = self.cluster.add_network(mbits=800)
        a, b = self.cluster.add_hosts(2)
        network.cap_flows(100)
        serve(a)
        for _ in range(3):
            self.assertEqual(fetch(b, a.ipv4), "100000")
        classes = a.shell("tc -s class show dev eth0")
        self.assertEqual(len(re.findall(r"ceil 100Mbit.*\n Sent 1\d{5} bytes", classes)), 3)
        self.assertRegex(classes, r"ceil 800Mbit.*\n Sent 3\d{5} bytes")


class LongLinks(ClusterTest):
    """A busy machine can only lengthen a round trip, so these give it no upper bound."""

    def test_a_network_delays_every_pair(self):
        network = self.cluster.add_network(mbits=400, round_trip_ms=40)
        a, b = self.cluster.add_hosts(2, ipv6=True)
        far = self.cluster.add_host("far")
        network.attach(far, extra_ms=30)
        serve(a)
        self.assertEqual(fetch(b, a.ipv6), "100000")
        self.assertGreaterEqual(least_round_trip_ms(b, a.ipv4), 40)
        self.assertGreaterEqual(least_round_trip_ms(far, a.ipv4), 70)
        self.assertIn("limit 2000000b", a.shell("tc -raw qdisc show dev eth0"))

    def test_a_link_delays_both_ways(self):
        a, b = self.cluster.add_host("a"), self.cluster.add_host("b")
        link = self.cluster.add_link(a, b, mbits=400, mtu=9000, round_trip_ms=30)
        serve(a)
        self.assertEqual(fetch(b, link.address(a)), "100000")
        self.assertGreaterEqual(least_round_trip_ms(b, link.address(a)), 30)

    def test_frames_that_a_delay_line_missed_are_counted(self):
        a, b = self.cluster.add_host("a"), self.cluster.add_host("b")
        link = self.cluster.add_link(a, b, round_trip_ms=2)
        serve(b)
        self.assertEqual(fetch(a, link.address(b)), "100000")
        self.assertEqual(self.cluster.frames_lost_to_load(), 0)
        for line in self.cluster._hosts[-1]._processes:
            if "delay_line" in line.name:
                line.signal(signal.SIGSTOP)
        a.start([sys.executable, "-c", FLOOD, link.address(b)]).check()
        self.assertGreater(self.cluster.frames_lost_to_load(), 0)

    def test_only_traffic_between_sites_crosses_their_link(self):
        sites = self.cluster.add_sites([2, 1, 1], mbits=200, round_trip_ms=40)
        (a, near), (far,), (third,) = sites.hosts
        link, router = sites.links[0], sites.networks[0].switch
        serve(a)
        self.assertEqual(fetch(near, a.name), "100000")
        self.assertEqual(fetch(third, a.name), "100000")
        self.assertLess(link.traffic(router).sent, 100000)
        self.assertEqual(fetch(far, a.name), "100000")
        self.assertGreater(link.traffic(router).sent, 100000)
        self.assertGreaterEqual(least_round_trip_ms(far, a.name), 40)


class Processes(ClusterTest):
    def test_ranks_get_their_identity_and_report_back(self):
        script = 'read -r word; echo "$word $CONVOKE_SIZE $EXTRA" >&2; exit "$CONVOKE_RANK"'
        job = self.cluster.launch(["sh", "-c", script], [self.cluster.add_host()] * 2, {"EXTRA": 5})
        for rank in job:
            rank.tell("go")
        self.assertEqual(job.wait(), [0, 1])
        self.assertEqual(job[0].output, "go 2 5\n")
        self.assertRaisesRegex(AssertionError, "rank 1 on alone .*: status 1", job.check)

    def test_signals_reach_the_command(self):
        process = self.cluster.add_host().start(["sh", "-c", "echo pid $$; exec cat"])
        self.assertEqual(int(process.expect(r"pid (\d+)\n")[1]), process.pid)
        process.signal(signal.SIGTERM)
        self.assertEqual(process.wait(), -signal.SIGTERM)

    def test_a_hang_is_a_failure_and_is_ended(self):
        process = self.cluster.add_host().start(["cat"])
        self.assertRaisesRegex(AssertionError, "still running", process.wait, limit=0.1)
        self.assertEqual(process.status, -signal.SIGKILL)


if __name__ == "__main__":
    main()
