"""Cuts, delays and restores links, and resets connections, at random. No call may fail.

SEED=N replays one seed's choices. SOAK=1 plays 1,000 rounds.
"""

import os
import random
import time
import unittest

from faults import heal, reject, reset, silence
from harness import SANITIZED, SOAK, main
from stage import Group, Puppet, side_by_side, store_of

SEEDS, ROUNDS = (8, 125) if SOAK else (2, 6) if SANITIZED else (4, 10)
VERBS = ["allreduce"] * 3 + ["barrier", "broadcast", "reduce_scatter", "allgather", "alltoall"]
CALLS = [(1, 300), (100, 300), (10_000, 30), (300_000, 3)]  # elements, and how many calls
LONGEST_BLACKOUT = 2.5  # seconds


class Chaos:
    """Four ranks on three hosts, each of which has a port on two networks."""

    def __init__(self, cluster, seed):
        self.random = random.Random(seed)
        self.hosts = cluster.add_hosts(3)
        self.networks = [cluster.network, cluster.add_network(round_trip_ms=2 * (seed % 2))]
        for host in self.hosts:
            self.networks[1].attach(host)
        env = {"CONVOKE_ENCRYPTION": "off" if seed % 4 == 3 else "auto"}
        self.group = Group(Puppet(host, env) for host in [*self.hosts, self.hosts[0]])
        self.group.expect_members(self.group.create(store_of(self.group)))
        self.undo = []
        self.broken_rail = None

    def restore(self):
        while self.undo:
            self.undo.pop()()
        self.broken_rail = None

    def cut(self, rail, hows=("down", "silent", "rejects")):
        host = self.random.choice(self.hosts)
        interface = f"eth{rail}"
        how = self.random.choice(hows)
        if how == "down":
            host.shell(f"ip link set {interface} down")
            self.undo.append(lambda: host.raise_interface(interface))
            return host
        silence([host], interface) if how == "silent" else reject([host], f"iifname {interface}")
        self.undo.append(lambda: heal([host]))
        return host

    def delay(self):
        """A slow port queues its packets for a tenth of a second or more."""
        host, interface = self.random.choice(self.hosts), f"eth{self.random.randrange(2)}"
        host.shape(interface, self.random.choice([20, 50]), round_trip_ms=100)
        self.undo.append(lambda: host.shell(f"tc qdisc del dev {interface} root || true"))

    def strike(self):
        fault = self.random.choice(["cut", "cut", "delay", "reset", "reset", "restore", "blackout"])
        if fault == "reset":
            reset(self.random.choice(self.hosts))
        elif fault == "delay":
            self.delay()
        elif fault == "cut":
            rail = self.random.randrange(2)
            if self.broken_rail not in (None, rail):
                self.restore()
            self.broken_rail = rail
            self.cut(rail)
        else:
            self.restore()
        if fault == "blackout":
            host = self.random.choice(self.hosts)
            silence([host], "!= lo")
            if self.random.randrange(2):
                reset(self.random.choice(self.hosts))
            time.sleep(self.random.uniform(0, LONGEST_BLACKOUT))
            heal([host])

    def play_round(self):
        count, repeat = self.random.choice(CALLS)
        arguments = {"count": count, "repeat": repeat, "async_": self.random.randrange(2)}
        if self.random.randrange(3) == 0:
            self.strike()
        root = self.random.randrange(len(self.group))
        calls = self.group.begin(self.random.choice(VERBS), root=root, thread=1, **arguments)
        sender, receiver = self.random.sample(range(len(self.group)), 2)
        calls.append(self.group[sender].begin("send", peer=receiver, thread=1, **arguments))
        calls.append(self.group[receiver].begin("recv", peer=sender, thread=1, **arguments))
        for _ in range(1 + self.random.randrange(2)):
            time.sleep(self.random.uniform(0, 0.03))
            self.strike()
        for call in calls:
            call.succeed()


class LinkChaos(unittest.TestCase):
    def test_no_call_fails_and_no_bit_is_wrong(self):
        def case(cluster, seed):
            chaos = Chaos(cluster, seed)
            for _ in range(ROUNDS):
                chaos.play_round()
            chaos.restore()
            chaos.group.do("barrier")
            chaos.group.finish()

        seeds = [int(os.environ["SEED"])] if "SEED" in os.environ else range(SEEDS)
        side_by_side(self, case, [{"seed": seed} for seed in seeds])


if __name__ == "__main__":
    main()
