"""Runs the contestants in turn, round after round, and keeps their times."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from . import CompareError
from .cases import GIB, Case
from .contestants import CONVOKE, PEERS, Launch

# A peer is dropped after the first round if it is this many times slower than the fastest one.
HOPELESS_AT_BEST = 1.5
HOPELESS_ON_AVERAGE = 5
# A peer that spins on a shared core takes seconds a call. So its first round is stopped once it has
# taken this many times as long as the quickest peer's.
HOPELESS_ROUND = 6

# The loop says this if the hypervisor kept the cores at the other distance. That is no fault of
# the contestant's, so its round is run again.
UNSETTLED = "would not stay at that distance"
TRIES_AT_A_ROUND = 4

Times = dict[int, float]  # microseconds a call, by size in bytes


class OutOfTime(CompareError):
    pass


@dataclass
class Race:
    case: Case
    sizes: list[int]
    rounds: dict[str, list[Times]] = field(default_factory=dict)
    hopeless: dict[str, str] = field(default_factory=dict)  # the reason, by contestant
    failed: dict[str, str] = field(default_factory=dict)
    stolen: float = 0  # the share of the CPUs' time that a hypervisor gave to others

    def time(self, name: str, size: int) -> float:
        return median(times[size] for times in self.rounds[name])

    def peers(self) -> list[str]:
        return [name for name in self.rounds if name in PEERS]

    def fastest_peer(self, size: int) -> str:
        return min(self.peers(), key=lambda name: self.time(name, size))

    def speed_ups(self, over: str | None = None) -> dict[int, float]:
        """Convoke's speed-up at each size, over that contestant or else over the fastest peer."""
        if CONVOKE not in self.rounds or not (over in self.rounds if over else self.peers()):
            return {}
        return {
            size: self.time(over or self.fastest_peer(size), size) / self.time(CONVOKE, size)
            for size in self.sizes
        }

    def drop_hopeless_peers(self) -> None:
        for name in self.peers():
            lags = [self.time(name, s) / self.time(self.fastest_peer(s), s) for s in self.sizes]
            if min(lags) > HOPELESS_AT_BEST and geometric_mean(lags) > HOPELESS_ON_AVERAGE:
                self.hopeless[name] = (
                    f"it was {min(lags):.1f} to {max(lags):.0f} times slower than the fastest peer"
                )


def loopback_bytes() -> int:
    rows = (line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines())
    return next(int(counts.split()[0]) for name, _, counts in rows if name.strip() == "lo")


def stolen_and_all_ticks() -> tuple[int, int]:
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[-1], sum(ticks)


def run_job(command: list[str], environment: dict[str, str], limit: float) -> str:
    with (
        tempfile.TemporaryDirectory(prefix="convoke-compare-") as folder,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as job,
    ):
        try:
            output, errors = job.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            job.terminate()  # each launcher then ends its ranks
            try:
                job.communicate(timeout=10)
            except subprocess.TimeoutExpired:
                job.kill()
            raise OutOfTime(f"did not finish a round in {limit:.1f} s") from None
    if job.returncode != 0:
        raise CompareError(f"exited with status {job.returncode}:\n{(output + errors)[-2000:]}")
    return output


def run_settled_job(command: list[str], environment: dict[str, str], limit: float) -> str:
    for _ in range(TRIES_AT_A_ROUND - 1):
        try:
            return run_job(command, environment, limit)
        except CompareError as error:
            if UNSETTLED not in str(error):
                raise
    return run_job(command, environment, limit)


def run_round(launch: Launch, case: Case, sizes: list[int], seconds: float, limit: float) -> Times:
    command = [*launch.command(case), str(seconds), *map(str, sizes)]
    bytes_before = loopback_bytes()
    output = run_settled_job(command, case.environment() | launch.environment, limit)

    times: Times = {}
    payload = 0
    for line in output.splitlines():
        if line.startswith("result "):
            _, size, microseconds, calls, wrong = line.split()
            if int(wrong) != 0:
                raise CompareError(f"gave {wrong} wrong elements at {size} bytes")
            times[int(size)] = float(microseconds)
            payload += int(size) * int(calls)
    if list(times) != sizes:
        raise CompareError(f"did not report every size:\n{output[-2000:]}")
    if case.transport == "tcp" and loopback_bytes() - bytes_before < payload:
        raise CompareError("did not use TCP: the loopback interface carried too few bytes")
    return times


def show_progress(message: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{message}", end="", file=sys.stderr, flush=True)


def run_race(
    case: Case, launches: dict[str, Launch], sizes: list[int], rounds: int, seconds: float
) -> Race:
    race = Race(case, sizes)
    stuck_after = 60 + 5 * seconds * len(sizes) + 30 * case.ranks * sum(sizes) / GIB
    patience = stuck_after
    stolen_before, all_before = stolen_and_all_ticks()
    for number in range(rounds):
        names = [name for name in launches if name not in race.hopeless | race.failed]
        # Each round starts with another contestant, so that none always follows the same one.
        first = number % max(len(names), 1)
        for name in names[first:] + names[:first]:
            show_progress(f"{case.title}: round {number + 1} of {rounds}, {name}")
            on_trial = number == 0 and name in PEERS and case.shared_cores is not None
            limit = patience if on_trial else stuck_after
            start = time.monotonic()
            try:
                times = run_round(launches[name], case, sizes, seconds, limit)
            except CompareError as error:
                if isinstance(error, OutOfTime) and limit < stuck_after:
                    race.hopeless[name] = f"it {error}, over {HOPELESS_ROUND} times a peer's"
                else:
                    race.failed[name] = str(error)
                continue
            race.rounds.setdefault(name, []).append(times)
            if on_trial:
                patience = min(patience, HOPELESS_ROUND * max(time.monotonic() - start, 1))
        if number == 0 and rounds > 1:
            race.drop_hopeless_peers()
    stolen_after, all_after = stolen_and_all_ticks()
    race.stolen = (stolen_after - stolen_before) / max(all_after - all_before, 1)
    show_progress("")
    return race
