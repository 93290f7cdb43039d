"""A link fails, and the job goes on. The puppets check every result.

`./dev measure failover` times the pauses.
"""

import re
import time
import unittest

from faults import cut_next_connection, drop, forget_idle_flows, heal, reject, reset, silence
from harness import main
from harness.process import wait_until
from rail_job import RailJob
from stage import DIED, LARGE, PATIENCE, SMALL, Group, Puppet, check, settle, side_by_side, store_of

LOST = r"rank \d has lost its path from {} to node-\d \(10\.200\.\d\.\d\): "
BACK = r"rank \d has its path from {} to node-\d \(10\.200\.\d\.\d\) back, after "
HOLDS_A_CLAIMS_REPLY = "meta length 75"  # headers of 52 bytes, and a TLS record of one byte


def succeed(calls):
    for call in calls:
        call.succeed()


def expect_warnings(job, *patterns):
    for rank in range(len(job.group)):
        wait_until(lambda rank=rank: len(job.warnings(rank)) >= len(patterns), PATIENCE)
        warnings = job.warnings(rank)
        check.assertEqual(len(warnings), len(patterns), warnings)
        for warning, pattern in zip(warnings, patterns, strict=True):
            check.assertRegex(warning, pattern)


def variants(**choices):
    found = [{}]
    for name, values in choices.items():
        found = [{**variant, name: value} for variant in found for value in values]
    return found


class Rails(unittest.TestCase):
    def test_one_of_two_fails_and_comes_back(self):
        def case(cluster, interface, how, in_call):
            job = RailJob(cluster, mbits=100)
            job.use_every_rail()
            if in_call:
                calls = job.group.begin("allreduce", count=LARGE, repeat=4)
                settle()
            restore = job.fail_rail(interface, how)
            succeed(calls if in_call else job.group.begin("allreduce", count=LARGE))
            job.group.do("allreduce", count=SMALL, repeat=10)
            expect_warnings(job, LOST.format(interface))
            restore()
            job.use_every_rail()
            expect_warnings(job, LOST.format(interface), BACK.format(interface))
            job.group.finish()

        for in_call in (True, False):
            cases = variants(interface=["eth0", "eth1"], how=["down", "silent", "rejects"])
            side_by_side(self, case, [{**variant, "in_call": in_call} for variant in cases])

    def test_one_starts_to_lose_large_packets(self):
        def case(cluster, interface):
            job = RailJob(cluster, mbits=100)
            job.use_every_rail()
            job.fail_rail(interface, "loses large packets")
            job.group.do("allreduce", count=LARGE, repeat=4)
            self.assertRegex(job.log(), LOST.format(interface))

        side_by_side(self, case, variants(interface=["eth0", "eth1"]))

    def test_one_rejects_while_the_other_is_slow_to_answer(self):
        def case(cluster, aborts_dials):
            job = RailJob(cluster, mbits=100)
            silence(job.hosts[:1], "eth1")
            reject(job.hosts[1:], "iifname eth0")
            calls = job.group.begin("allreduce", count=SMALL)
            time.sleep(0.5)
            if aborts_dials:
                # A dialler gets the same error if `reset` strikes just after it has connected.
                job.hosts[0].shell("ss --kill --tcp --numeric state syn-sent >/dev/null")
            heal(job.hosts[:1])
            succeed(calls)

        side_by_side(self, case, variants(aborts_dials=[False, True]))

    def test_control_traffic_and_new_communicators_take_the_other(self):
        def case(cluster, how):
            job = RailJob(cluster, mbits=100, CONVOKE_PEER_TIMEOUT="3s")
            restore = job.fail_rail("eth0", how)
            time.sleep(4)
            job.group.do("allreduce", count=SMALL)
            job.group.shrink()
            job.group.do("allreduce", count=LARGE)
            restore()
            job.use_every_rail()
            job.group.finish()

        side_by_side(self, case, variants(how=["down", "silent", "rejects"]))

    def test_a_sender_that_has_gone_back_to_computing_sends_again(self):
        def case(cluster, fault, deaf):
            job = RailJob(cluster, mbits=100)
            if deaf is not None:
                drop(job.hosts[deaf], "tcp flags == syn")
            silence(job.hosts, "eth0")
            job.group[0].do("broadcast", count=1000)
            if fault == "reset":
                reset(job.hosts[0])
            job.group[1].do("broadcast", count=1000)

        side_by_side(self, case, variants(fault=["silence", "reset"], deaf=[None, 0, 1]))

    def test_the_only_rail_is_waited_for(self):
        def case(cluster, how, with_reset):
            job = RailJob(cluster, rails=1, mbits=100)
            calls = job.group.begin("allreduce", count=LARGE, repeat=3)
            settle()
            restore = job.fail_rail("eth0", how)
            if with_reset:
                reset(job.hosts[0])
            time.sleep(3)
            restore()
            succeed(calls)
            job.group.shrink()
            job.group.finish()

        side_by_side(self, case, variants(how=["down", "silent"], with_reset=[False, True]))

    def test_but_only_for_the_peer_timeout(self):
        def case(cluster):
            job = RailJob(cluster, rails=1, mbits=100, CONVOKE_PEER_TIMEOUT="2s")
            calls = job.group.begin("allreduce", count=LARGE, repeat=0)
            drop(job.hosts[1], "iifname eth0 meta length > 1000")
            for call in calls:
                reply = call.wait()
                self.assertEqual(reply.status, "PEER_LOST", reply.message)
                self.assertRegex(reply.message, r"cannot be reached from .* no path has worked")

        side_by_side(self, case, [{}])


class Middleboxes(unittest.TestCase):
    def test_reset_connections_are_made_again(self):
        def case(cluster, count, env):
            job = RailJob(cluster, rails=1, mbits=None, **env)
            for turn in range(10):
                calls = job.group.begin("allreduce", count=count, repeat=5 if count > 99 else 500)
                reset(job.hosts[turn % 2])
                succeed(calls)
            reset(job.hosts[0])
            job.group.do("allreduce", count=count)
            for rank in (0, 1):
                self.assertRegex(job.warnings(rank)[0], r"from eth0 to node-\d .* reset, and has")
            job.group.finish()

        side_by_side(
            self, case, variants(count=[SMALL, LARGE], env=[{}, {"CONVOKE_ENCRYPTION": "off"}])
        )

    def test_so_are_those_of_a_long_link_and_of_tagged_messages(self):
        def case(cluster):
            job = RailJob(cluster, rails=1, round_trip_ms=60)
            for turn in range(3):
                calls = [
                    job.group[0].begin("send", peer=1, count=LARGE, repeat=2),
                    job.group[1].begin("recv", peer=0, count=LARGE, repeat=2),
                ]
                time.sleep(0.5)
                reset(job.hosts[turn % 2])
                succeed(calls)
            job.group.finish()

        side_by_side(self, case, [{}])

    def test_a_pair_gets_its_first_connection_wherever_the_handshake_is_cut(self):
        def case(cluster, verdict, env):
            job = RailJob(cluster, mbits=None, CONVOKE_LOG="debug", **env)
            for condition in [HOLDS_A_CLAIMS_REPLY] + [f"ct packets > {n}" for n in range(3, 14)]:
                job.group.shrink()
                cut_next_connection(job.hosts[1], condition, verdict)
                send = job.group[0].begin("send", peer=1, count=SMALL)
                if condition == HOLDS_A_CLAIMS_REPLY:
                    settle()  # so that only the sender dials
                succeed([send, job.group[1].begin("recv", peer=0, count=SMALL)])
                heal(job.hosts)
            self.assertIn("whose acceptance by rank 1 was lost", job.log())
            job.group.finish()

        verdicts = ["drop", "reject with tcp reset"]
        plain = {"CONVOKE_ENCRYPTION": "off"}
        side_by_side(self, case, variants(verdict=verdicts, env=[{}, plain]))

    def test_a_connection_that_a_firewall_has_forgotten_is_made_again(self):
        def case(cluster, count):
            hosts = cluster.add_hosts(2)
            forget_idle_flows(hosts[1], 2)
            group = Group(Puppet(host, {}) for host in hosts)
            group.expect_members(group.create(store_of(group)))
            group.do("allreduce", count=count)
            time.sleep(7)
            group.do("allreduce", count=count)
            dropped = re.search(r"packets (\d+)", hosts[1].shell("nft list ruleset"))
            self.assertGreater(int(dropped[1]), 0)
            group.finish()

        side_by_side(self, case, variants(count=[SMALL, LARGE]))

    def test_a_firewall_that_rejects_for_a_second_never_leaves_two_groups(self):
        def case(cluster, ranks_per_host):
            job = RailJob(cluster, rails=1, mbits=None, ranks_per_host=ranks_per_host)
            calls = job.group.begin("allreduce", count=SMALL, repeat=0)
            reject(job.hosts)
            self.assertEqual({call.wait().status for call in calls}, {"PEER_LOST"})
            shrinks = job.group.begin("shrink")
            time.sleep(1)
            heal(job.hosts)
            first = job.group.only(*range(ranks_per_host))
            first.expect_members(shrinks[:ranks_per_host])
            for reply in (call.wait() for call in shrinks[ranks_per_host:]):
                self.assertEqual(reply.status, "EXCLUDED", reply.message)
                self.assertRegex(reply.message, r"pass rank 0.* in `exclude`")
            first.do("allreduce", count=SMALL)

        side_by_side(self, case, variants(ranks_per_host=[1, 2]))


class Deaths(unittest.TestCase):
    def test_a_survivor_without_a_majority_goes_on_by_naming_the_dead(self):
        def case(cluster):
            job = RailJob(cluster, mbits=None)
            silence(job.hosts, "eth1")  # which must not hold up the verdict
            call = job.group[1].begin("allreduce", count=SMALL)
            job.group[0].kill()
            job.group.expect_blame([call], "PEER_LOST", [0], DIED)
            reply = job.group[1].begin("shrink").wait()
            self.assertEqual(reply.status, "EXCLUDED", reply.message)
            self.assertIn("pass rank 0 in `exclude`", reply.message)
            job.group.only(1).shrink(exclude=0)

        side_by_side(self, case, [{}])

    def test_a_witness_on_the_host_is_enough(self):
        def case(cluster):
            job = RailJob(cluster, rails=1, mbits=None, ranks_per_host=3)
            for rank in (0, 1, 3, 4):
                job.group[rank].kill()
            job.group.only(2, 5).shrink()

        side_by_side(self, case, [{}])


if __name__ == "__main__":
    main()
