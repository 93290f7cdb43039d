"""Compares variants of allreduce: types, asynchrony, and sizes where the algorithm changes."""
# programs: convoke_tool variants

import json
import math
import os
import subprocess
from bisect import bisect_left
from statistics import median

from compare.cases import KIB, MIB, describe_size
from harness import program


def turns(*variants: str, ranks: int = 2, transport: str = "shm") -> list[list[float]]:
    """Each variant's microseconds a call, turn by turn."""
    command = [program("convoke_tool"), "run", "-n", str(ranks), "--", program("variants"), "0.6"]
    environment = os.environ | {"CONVOKE_TRANSPORTS": transport}
    lines = subprocess.check_output([*command, *variants], env=environment, text=True).splitlines()
    return [[float(word) for word in line.split()] for line in lines]


def ratio(times: list[float], to: list[float]) -> float:
    return median(a / b for a, b in zip(times, to, strict=True))


def report(what: str, value: float, goal: float, unit: str = "x") -> None:
    verdict = "met" if value <= goal else "MISSED"
    print(f"{what:<74}{value:6.2f}{unit} (goal {goal}{unit}: {verdict})", flush=True)


def measure_types() -> None:
    for size in (MIB, 16 * MIB, 128 * MIB):
        plain, *others = turns(str(size), f"{size},bfloat16", f"{size},float16")
        for name, times in zip(("bfloat16", "float16"), others, strict=True):
            report(f"{name} over float32, {describe_size(size)}", ratio(times, plain), 1.3)


def measure_asynchrony() -> None:
    blocking, asynchronous = turns("8", "8,async")
    extra = median(a - b for a, b in zip(asynchronous, blocking, strict=True))
    report("Asynchronous beyond blocking, 8 B", extra, 1, " us")


def measure_alignment() -> None:
    for size in (KIB, 64 * KIB, MIB, 16 * MIB):
        plain, odd = turns(str(size), f"{size + 4},misaligned")
        report(f"An odd count, misaligned, {describe_size(size)}", ratio(odd, plain), 1.25)


def changes(ranks: int, transport: str) -> list[tuple[int, str]]:
    """The largest size at which each algorithm is chosen, and which one takes over."""

    def algorithm_at(count: int) -> str:
        command = [program("convoke_tool"), "plan", "--json", "--ranks-per-host", str(ranks)]
        command += ["--ranks-per-cpu", str(math.ceil(ranks / len(os.sched_getaffinity(0))))]
        command += ["--no-shm"] if transport == "tcp" else []
        return str(
            json.loads(subprocess.check_output([*command, "-b", str(4 * count)]))["algorithm"]
        )

    found = []
    first, counts = 1, range(32 * MIB)
    while (name := algorithm_at(first)) != algorithm_at(counts[-1]):
        first = bisect_left(counts, True, first, key=lambda count: algorithm_at(count) != name)
        found.append((4 * (first - 1), f"{name} to {algorithm_at(first)}"))
    return found


def measure_changes() -> None:
    for ranks, transport in [(ranks, "shm") for ranks in (2, 3, 4, 6, 8, 16)] + [(2, "tcp")]:
        for size, change in changes(ranks, transport):
            before, after = turns(str(size), str(size + 4), ranks=ranks, transport=transport)
            step = ratio(after, before) * size / (size + 4)
            report(f"{ranks} ranks, {transport}, {size} B: {change}", max(step, 1 / step), 1.25)


if __name__ == "__main__":
    measure_types()
    measure_asynchrony()
    measure_alignment()
    measure_changes()
