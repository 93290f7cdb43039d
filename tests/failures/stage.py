"""Stages failures among puppets: ranks that obey commands, as puppet.h describes."""

import os
import re
import signal
import time
import unittest
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Cluster, Host, program
from harness.process import Environment, wait_until

# Seconds. It only ends a hang, and is shorter than the library's default timeouts, so that no
# test passes through one of those.
PATIENCE = 50.0

SMALL = 4  # elements of 4 bytes
LARGE = 1 << 20

# On a loaded machine, the verdict may come before a refused redial has confirmed the death.
DIED = "has (closed its connections and has probably )?died"

check = unittest.TestCase()
check.maxDiff = None


@dataclass
class Reply:
    status: str  # such as OK or PEER_LOST
    ended: float  # on the clock of time.monotonic
    faults: list[int]
    values: list[int]
    message: str


class Puppet:
    def __init__(self, host: Host, env: Environment) -> None:
        self.host = host
        self.process = host.start([program("puppet")], env, "puppet")
        self.pid = self.process.pid
        self._commands = 0
        self._bytes_read = 0
        self._replies: dict[int, Reply] = {}

    def begin(self, verb: str, **arguments: object) -> "Pending":
        self._commands += 1
        words = [f"{name.rstrip('_')}={value}" for name, value in arguments.items()]
        self.process.tell(" ".join([str(self._commands), verb, *words]))
        return Pending(self, self._commands, verb)

    def do(self, verb: str, **arguments: object) -> list[int]:
        return self.begin(verb, **arguments).succeed()

    def kill(self) -> None:
        self.process.signal(signal.SIGKILL)

    def stop(self) -> None:
        self.process.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.signal(signal.SIGCONT)

    def entries(self, folder: str) -> int:
        """Counts what it has in a folder of /proc, such as fd or task."""
        return len(os.listdir(f"/proc/{self.pid}/{folder}"))

    def open_files(self) -> list[str]:
        return [os.readlink(link) for link in Path(f"/proc/{self.pid}/fd").iterdir()]

    def proc(self, file: str) -> str:
        return Path(f"/proc/{self.pid}/{file}").read_text()

    def reply_to(self, command: int) -> Reply | None:
        lines, newline, _ = self.process.output_from(self._bytes_read).rpartition(b"\n")
        self._bytes_read += len(lines + newline)
        for line in lines.decode().splitlines():
            if line.startswith("reply\t"):
                _, number, status, ended, faults, values, message = line.split("\t")
                self._replies[int(number)] = Reply(
                    re.sub("CONVOKE_(ERROR_)?", "", status),
                    float(ended),
                    [int(rank) for rank in faults.split()],
                    [int(value) for value in values.split()],
                    message,
                )
        return self._replies.get(command)


@dataclass
class Pending:
    puppet: Puppet
    command: int
    verb: str

    def poll(self) -> Reply | None:
        return self.puppet.reply_to(self.command)

    def wait(self) -> Reply:
        process = self.puppet.process
        wait_until(lambda: self.poll() or process.status is not None, PATIENCE)
        reply = self.poll()
        if reply is None:
            raise AssertionError(
                f"no reply to {self.command} {self.verb}\n{process.report()[-4000:]}"
            )
        return reply

    def succeed(self) -> list[int]:
        reply = self.wait()
        check.assertEqual(reply.status, "OK", f"{self.verb}: {reply.message}")
        return reply.values


class Group(list[Puppet]):
    """Puppets in the order of their ranks."""

    def without(self, *ranks: int) -> "Group":
        return Group(puppet for rank, puppet in enumerate(self) if rank not in ranks)

    def only(self, *ranks: int) -> "Group":
        return Group(self[rank] for rank in ranks)

    def begin(self, verb: str, **arguments: object) -> list[Pending]:
        return [puppet.begin(verb, **arguments) for puppet in self]

    def do(self, verb: str, **arguments: object) -> list[list[int]]:
        return [pending.succeed() for pending in self.begin(verb, **arguments)]

    def create(self, store: str, first: int = 0) -> list[Pending]:
        """Has the ranks from `first` on create the communicator."""
        return [
            self[rank].begin("create", rank=rank, size=len(self), store=store)
            for rank in range(first, len(self))
        ]

    def expect_members(self, calls: Iterable[Pending]) -> None:
        """Each of these calls gives a communicator of just this group."""
        for pending in calls:
            check.assertEqual(pending.succeed(), [puppet.pid for puppet in self])

    def shrink(self, **arguments: object) -> None:
        self.expect_members(self.begin("shrink", **arguments))

    def grow(self, newcomers: Sequence[Puppet], store: str) -> "Group":
        grown = Group([*self, *newcomers])
        calls = self.begin("grow", size=len(grown), store=store)
        grown.expect_members(calls + grown.create(store, first=len(self)))
        return grown

    def name(self, rank: int) -> str:
        return f"rank {rank} ({self[rank].host.name}, pid {self[rank].pid})"

    def expect_blame(
        self, calls: Iterable[Pending], status: str, culprits: Sequence[int], *phrases: str
    ) -> list[Reply]:
        """Each call fails, naming the culprits before any other rank, and matches each phrase."""
        replies = [pending.wait() for pending in calls]
        for reply in replies:
            check.assertEqual((reply.status, reply.faults), (status, list(culprits)), reply.message)
            named = [int(rank) for rank in re.findall(r"\brank (\d+)", reply.message)]
            check.assertCountEqual(named[: len(culprits)], culprits, reply.message)
            for rank in culprits:
                check.assertIn(self.name(rank), reply.message)
            for phrase in phrases:
                check.assertRegex(reply.message, phrase)
        return replies

    def finish(self) -> None:
        """Ends the processes in good order, which lets the sanitizers have their say."""
        self.do("destroy")
        self.do("audit")
        self.begin("exit")
        for puppet in self:
            puppet.process.check(PATIENCE)


def store_of(group: Group) -> str:
    return f"tcp://{group[0].host.endpoint(29500)}"


@dataclass
class Scene:
    """Where a case runs, and with how many elements in a message."""

    cluster: Cluster
    across: bool
    count: int

    def place(self, spread: Sequence[int]) -> list[Host]:
        """Puts this many ranks on each host, or else all on one."""
        if not self.across:
            return [self.cluster.add_host()] * sum(spread)
        hosts = self.cluster.add_hosts(len(spread))
        return [host for host, ranks in zip(hosts, spread, strict=True) for _ in range(ranks)]

    def start(self, spread: Sequence[int] = (2, 1, 2), **env: object) -> Group:
        group = Group(Puppet(host, env) for host in self.place(spread))
        group.expect_members(group.create(store_of(group)))
        return group

    def start_busy(self, spread: Sequence[int] = (2, 1, 2), **env: object) -> Group:
        """As start, and makes the connections that an allreduce needs."""
        group = self.start(spread, **env)
        group.do("allreduce", count=self.count)
        return group


def settle() -> None:
    """Gives calls time to get under way. No outcome depends on whether they have."""
    time.sleep(0.05)


def side_by_side(
    test: unittest.TestCase, case: Callable[..., None], variants: Sequence[dict[str, Any]]
) -> None:
    """Runs each variant of a case in a thread and a cluster of its own, since they mostly wait."""

    def run(variant: dict[str, Any]) -> None:
        with closing(Cluster()) as cluster:
            case(cluster, **variant)

    with ThreadPoolExecutor(len(variants)) as pool:
        results = [pool.submit(run, variant) for variant in variants]
    for variant, result in zip(variants, results, strict=True):
        with test.subTest(**variant):
            result.result()


def staged(
    across: Sequence[bool] = (False, True), counts: Sequence[int] = (SMALL, LARGE)
) -> Callable[[Callable[[Any, Scene], None]], Callable[[Any], None]]:
    """Runs a test method in each scene: on one host and across several, small and large."""

    def decorate(method: Callable[[Any, Scene], None]) -> Callable[[Any], None]:
        def test(self: unittest.TestCase) -> None:
            side_by_side(
                self,
                lambda cluster, **variant: method(self, Scene(cluster, **variant)),
                [{"across": spread, "count": count} for spread in across for count in counts],
            )

        return test

    return decorate
