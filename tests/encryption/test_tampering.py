"""A relay between two hosts damages their data, and the call says so."""

import sys
from pathlib import Path

from harness import ClusterTest, main
from stage import LARGE, SMALL, Group, Puppet, side_by_side, store_of

PORT = 6000
TAMPERED = "tampered with or corrupted"


def start_through_relay(cluster, **env):
    *hosts, middle = cluster.add_hosts(3)
    routes = [f"{PORT + index}={host.endpoint(PORT)}" for index, host in enumerate(hosts)]
    relay = middle.start([sys.executable, str(Path(__file__).with_name("relay.py")), *routes])
    relay.expect("listening")
    for index, host in enumerate(hosts):
        hosts[1 - index].nft(f"""table ip relay {{ chain out {{
            type nat hook output priority -100;
            ip daddr {host.ipv4} tcp dport {PORT} dnat to {middle.endpoint(PORT + index)};
        }}; }}""")
    group = Group(Puppet(host, {"CONVOKE_PORTS": PORT, **env}) for host in hosts)
    group.expect_members(group.create(store_of(group)))
    # Enough for the relay to tell the data's connection, and too little for further flows.
    group.do("broadcast", count=4000)
    return group, relay


def order(relay, fault):
    relay.tell(fault)
    relay.expect("ready")


class Tampering(ClusterTest):
    def damage_running_calls(self, cluster, fault, count):
        group, relay = start_through_relay(cluster)
        calls = group.begin("allreduce", count=count, repeat=0)
        order(relay, fault)
        for reply in (call.wait() for call in calls):
            self.assertEqual(reply.status, "PEER_LOST", reply.message)
            self.assertRegex(reply.message, rf"from rank . \(node-., pid .* {TAMPERED}")
        group.finish()

    def test_running_calls_fail(self):
        for count in (SMALL, LARGE):
            faults = ("flip", "repeat", "drop", "replay")
            variants = [{"fault": fault, "count": count} for fault in faults]
            side_by_side(self, self.damage_running_calls, variants)

    def test_a_byte_dropped_from_the_last_message_causes_no_hang(self):
        group, relay = start_through_relay(self.cluster, CONVOKE_PEER_TIMEOUT="4s")
        order(relay, "drop")
        sent, received = group.begin("broadcast", count=SMALL)
        sent.succeed()
        group.expect_blame([received], "PEER_LOST", [0], TAMPERED, "never came")

    def test_nor_is_it_blamed_on_a_sender_that_leaves(self):
        group, relay = start_through_relay(self.cluster)
        order(relay, "drop")
        group[0].do("broadcast", count=SMALL)
        group.only(0).finish()
        group.expect_blame([group[1].begin("broadcast", count=SMALL)], "PEER_LOST", [0], TAMPERED)


if __name__ == "__main__":
    main()
