"""Starts trainer.c, and asks about it."""

import json

from harness import ClusterTest, program
from harness.process import wait_until

PATIENCE = 60


def train(cluster, placement, call="allreduce", kib=4, step_ms=10, **env):
    job = cluster.launch([program("trainer"), call, str(kib), str(step_ms)], placement, env)
    job.expect("training")
    return job


def start_status(host, *arguments):
    return host.start([program("convoke_tool"), "status", *arguments])


def status(host, *arguments):
    return json.loads(start_status(host, "--json", *arguments).check())


def named_interfaces(answer):
    return [(end["host_name"], end["interface"]) for end in answer["interfaces"]]


class StatusTest(ClusterTest):
    def await_status(self, host, **wanted):
        """Asks until the answer has those fields."""
        answers = []

        def is_as_wanted():
            answers.append(status(host))
            return wanted.items() <= answers[-1].items() or wait_until(bool, 0.2)

        self.assertTrue(wait_until(is_as_wanted, PATIENCE), answers[-1])
        return answers[-1]
