"""The harness itself: tests that rely on it mean nothing unless its clusters are what they seem."""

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


def serve(host):
    host.start([sys.executable, "-c", SERVER]).expect("listening")


def fetch(host, name, patience=60):
    return host.start([sys.executable, "-c", CLIENT, name, str(patience)]).check().strip()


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
