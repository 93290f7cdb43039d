"""Seeded jobs of 8 ranks on 4 hosts, each with one planted cause or none.

A cause must be named in the one answer that is asked for, and a healthy job in none of a dozen.
The warning takes a minute of a job's time, so its jobs run beside the others.
"""

import os
import random
import re
import signal
import time

from harness import SOAK, Cluster, main
from watching import StatusTest, named_interfaces, status, train

CAUSES = "none", "late rank", "slow rail", "lossy link", "stopped rank"
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "").split()] or range(50 if SOAK else 5)
MBITS = 200
SECONDS_TO_SHOW = 6


def drop_packets(host, interface, percent):
    host.nft(f"""table inet loss {{
      chain loss {{
        type filter hook input priority 0;
        iifname {interface} numgen random mod 100 < {percent} drop;
      }}
    }}""")


class PlantedJob:
    def __init__(self, cluster, seed):
        self.choice = random.Random(seed)
        self.cause = CAUSES[seed % len(CAUSES)]
        self.networks = [cluster.add_network(mbits=MBITS)]
        self.hosts = cluster.add_hosts(4)
        if self.choice.random() < 0.4:
            self.networks.append(cluster.add_network(mbits=MBITS))
            for host in self.hosts:
                self.networks[1].attach(host)
        self.placement = self.choice.choice(
            [self.hosts * 2, sorted(self.hosts * 2, key=self.hosts.index)]
        )
        calls = ["allreduce", "allreduce", "allgather", "alltoall", "send"]
        # These load the root's links most, and a healthy job must not be accused for that.
        calls += ["gather", "broadcast"] * (self.cause == "none")
        sizes = [256, 512, 1024] + [4, 32] * (self.cause not in ("slow rail", "lossy link"))
        self.work = (
            self.choice.choice(calls),
            self.choice.choice(sizes),
            self.choice.choice([5, 20, 50]),
        )
        self.job = train(cluster, self.placement, *self.work)
        self.rank = self.choice.randrange(8)
        self.host = self.placement[self.rank]
        self.network = self.choice.choice(self.networks)
        self.interface = self.network.interface(self.host)
        self.asked_on = self.choice.choice(self.hosts)

    def plant(self):
        """Gives the fields that the answer must have."""
        if self.cause == "late rank":
            self.job[self.rank].tell(self.choice.choice([200, 500, 800]))
            return {"health": "straggler", "stragglers": [self.rank]}
        if self.cause == "slow rail":
            self.network.shape(self.host, MBITS / self.choice.choice([10, 20]))
            return {"health": "slow_link", "stragglers": []}
        if self.cause == "lossy link":
            drop_packets(self.host, self.interface, self.choice.choice([3, 5, 10]))
            return {"health": "lossy_link", "stragglers": []}
        if self.cause == "stopped rank":
            self.job[self.rank].signal(signal.SIGSTOP)
            return {"health": "stuck", "waiting_for": [self.rank]}
        return {"health": "healthy", "stragglers": []}

    def answers(self):
        """A healthy job is asked all the time."""
        if self.cause != "none":
            time.sleep(2 if self.cause == "stopped rank" else SECONDS_TO_SHOW)
            yield status(self.asked_on)
        for _ in range(2 * SECONDS_TO_SHOW if self.cause == "none" else 0):
            time.sleep(0.5)
            yield status(self.asked_on)

    def is_right(self, answer, wanted):
        is_link = self.cause in ("slow rail", "lossy link")
        names_interface = (self.host.name, self.interface) in named_interfaces(answer)
        return wanted.items() <= answer.items() and names_interface == is_link


class Verdicts(StatusTest):
    @classmethod
    def setUpClass(cls):
        cluster = Cluster()
        cls.addClassCleanup(cluster.close)
        network = cluster.add_network(mbits=20)
        hosts = cluster.add_hosts(3)
        network.shape(hosts[2], 1)
        cls.behind_slow_link = train(cluster, hosts, "alltoall", kib=192)
        cls.late, cls.healthy = (
            train(cluster, [cluster.add_host()] * 3, step_ms=100) for _ in "12"
        )
        cls.late[2].tell(500)
        cls.second_check_is_over = time.monotonic() + 72

    def test_planted_causes_are_named(self):
        wrong = []
        for seed in SEEDS:
            cluster = Cluster()
            try:
                planted = PlantedJob(cluster, seed)
                wanted = planted.plant()
                answers = list(planted.answers())
            finally:
                cluster.close()
            errors = [answer for answer in answers if not planted.is_right(answer, wanted)]
            place = f"rank {planted.rank}, {planted.interface} of {planted.host.name}"
            shape = f"{planted.work} on {len(planted.networks)} rails"
            case = f"seed {seed}, {planted.cause} ({place}), {shape}"
            print(
                "WRONG" if errors else "right", case, (errors or answers)[-1]["verdict"], flush=True
            )
            wrong += [case] * bool(errors)
        print(f"{len(SEEDS) - len(wrong)} of {len(SEEDS)} are right")
        self.assertEqual([case for case in wrong if "none" in case], [])
        self.assertLessEqual(len(wrong), len(SEEDS) // 25, wrong)

    def test_the_dead_one_of_two_interfaces_is_named(self):
        hosts = self.cluster.add_hosts(3)
        second = self.cluster.add_network(mbits=MBITS)
        for host in hosts:
            self.cluster.network.shape(host, MBITS)
            second.attach(host)
        train(self.cluster, hosts, "alltoall", kib=768, step_ms=50)
        time.sleep(1)
        second.partition([hosts[1]])
        self.await_status(
            hosts[0], health="dead_link", interfaces=[{"host_name": "node-1", "interface": "eth1"}]
        )
        hosts[1].shell("ip link set eth1 down")
        self.await_status(hosts[2], verdict="Interface eth1 of node-1 is down.")

    def test_the_host_that_is_cut_off_is_named(self):
        hosts = self.cluster.add_hosts(3)
        train(self.cluster, hosts)
        self.cluster.network.partition([hosts[2]])
        time.sleep(3)
        answer = self.await_status(hosts[0], health="stuck", waiting_for=[2])
        self.assertRegex(answer["verdict"], r"rank 2 \(node-2, pid \d+\) is unreachable")

    def test_the_warning_comes_once_and_only_to_a_slow_job(self):
        time.sleep(max(self.second_check_is_over - time.monotonic(), 0))
        for job, cause in (
            (self.late, r"rank 2 \(alone, pid \d+\) computes slowly"),
            (self.behind_slow_link, "interface eth0 of node-2 is slow"),
        ):
            job[0].expect(f"the job has been slow for a minute: {cause}")
            self.assertEqual(len(re.findall("has been slow", job.report())), 1, job.report())
        self.assertEqual([rank.output for rank in self.healthy], ["training\n"] * 3)


if __name__ == "__main__":
    main()
