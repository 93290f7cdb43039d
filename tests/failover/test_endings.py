"""Deadlines leave out the time that a job is suspended, and an orderly exit delivers its calls."""

import time
import unittest

from faults import reset, silence
from harness import main
from rail_job import RailJob
from stage import LARGE, SMALL, Scene, settle, side_by_side

# It fits the sender's socket, and not that of a receiver which has yet to read anything.
LAST_CALL = 100_000


class Suspension(unittest.TestCase):
    def test_suspended_time_does_not_count(self):
        def case(cluster, across, verb, arguments):
            group = Scene(cluster, across, SMALL).start_busy([1, 1], CONVOKE_PEER_TIMEOUT="2s")
            early = group[0].begin(verb, timeout=2500, **arguments)
            settle()
            for puppet in group:
                puppet.stop()
            time.sleep(3)
            for puppet in group:
                puppet.resume()
            time.sleep(0.3)
            group[1].do(verb, **arguments)
            early.succeed()
            group.finish()

        calls = [("allreduce", {}), ("allreduce", {"async_": 1, "count": LARGE}), ("shrink", {})]
        variants = [
            {"across": across, "verb": verb, "arguments": arguments}
            for across in (False, True)
            for verb, arguments in calls
        ]
        side_by_side(self, case, variants)

    def test_the_rest_of_the_deadline_still_does(self):
        def case(cluster):
            group = Scene(cluster, False, SMALL).start_busy([1, 1])
            call = group[0].begin("allreduce", timeout=1000)
            settle()
            group[0].stop()
            time.sleep(1.5)
            group[0].resume()
            group.expect_blame([call], "TIMEOUT", [1], "has not made this call")

        side_by_side(self, case, [{}])


class Exits(unittest.TestCase):
    def test_a_late_receiver_gets_the_last_call_though_the_senders_host_has_gone(self):
        def case(cluster, destroys, fault):
            job = RailJob(cluster, rails=1, mbits=50)
            sender, receiver = job.group
            job.hosts[0].shell("echo 4096 2000000 4000000 > /proc/sys/net/ipv4/tcp_wmem")
            job.group.shrink()  # for new connections
            job.group.do("allreduce", count=SMALL)
            sender.do("broadcast", count=LAST_CALL)
            if destroys:
                sender.begin("destroy")
            sender.begin("exit")
            if fault:
                reset(job.hosts[1])
            sender.process.check()
            silence(job.hosts, "eth0")
            receiver.do("broadcast", count=LAST_CALL)

        variants = [{"destroys": d, "fault": f} for d in (False, True) for f in (False, True)]
        side_by_side(self, case, variants)

    def test_a_receiver_that_is_stopped_holds_the_exit_up_only_for_the_peer_timeout(self):
        def case(cluster):
            job = RailJob(cluster, rails=1, mbits=None, CONVOKE_PEER_TIMEOUT="2s")
            sender, receiver = job.group
            job.hosts[0].shell("echo 4096 2000000 4000000 > /proc/sys/net/ipv4/tcp_wmem")
            job.group.shrink()
            job.group.do("allreduce", count=SMALL)
            receiver.stop()
            sender.do("broadcast", count=LAST_CALL)
            sender.begin("destroy")
            sender.begin("exit")
            self.assertRegex(sender.process.check(), r"leaves with \d+ bytes that rank 1 has not")

        side_by_side(self, case, [{}])


if __name__ == "__main__":
    main()
