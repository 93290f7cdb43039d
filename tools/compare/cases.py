"""What is measured, and the speed-up that Convoke aims for."""

import re
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
ELEMENT_BYTES = 4


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    ranks: int
    transport: str
    mean_goal: float | None = None
    worst_goal: float | None = None
    bare_goal: float | None = None  # the most for Convoke's time divided by the bare loop's
    operation: str = "allreduce"
    allocated: bool = False  # buffers come from the contestant's own allocator
    framework: bool = False  # each call has a deadline, and other buffers than the last
    smallest: int = 0  # preset sizes outside these two bounds are skipped
    largest: int | None = None
    shared_cores: int | None = None  # all ranks share so many cores; else each has its own

    def environment(self) -> dict[str, str]:
        """The variables that describe this case to the timing loop."""
        flags = {"LOOP_ALLOCATED": self.allocated, "LOOP_FRAMEWORK": self.framework}
        return {"LOOP_OPERATION": self.operation} | {name: "1" for name in flags if flags[name]}


def oversubscribed(ranks: int) -> Case:
    title = f"Allreduce, {ranks} ranks on 2 cores, shared memory"
    return Case(f"shm{ranks}", title, ranks, "shm", 1.7, 1.0, 1.3, largest=16 * MIB, shared_cores=2)


def other(operation: str, title: str, mean_goal: float, worst_goal: float) -> Case:
    title = f"{title}, 2 ranks, shared memory"
    return Case(operation, title, 2, "shm", mean_goal, worst_goal, operation=operation)


CASES = (
    Case("shm", "Allreduce, 2 ranks, shared memory", 2, "shm", 1.6, 1.05, 1.3),
    oversubscribed(3),
    oversubscribed(4),
    oversubscribed(8),
    Case("tcp", "Allreduce, 2 ranks, TCP on loopback", 2, "tcp", 1.1, 0.9),
    other("reduce_scatter", "Reduce-scatter", 1.3, 0.95),
    other("allgather", "Allgather", 1.05, 0.9),
    other("alltoall", "Alltoall", 1.05, 0.9),
    other("broadcast", "Broadcast from a rotating root", 1.05, 0.9),
    Case(
        "allocated",
        "Allreduce, 2 ranks, in each library's own buffers",
        2,
        "shm",
        3.0,
        1.8,
        allocated=True,
        smallest=64 * KIB,
    ),
    Case("framework", "Allreduce, 2 ranks, called as frameworks do", 2, "shm", framework=True),
)

SIZE_PRESETS = {
    "standard": (8, KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB),
    "between": (64, 256, 4 * KIB, 16 * KIB, 256 * KIB, 4 * MIB, 48 * MIB),
    "primes": tuple(
        ELEMENT_BYTES * count for count in (3, 61, 1009, 10007, 100003, 1000003, 10000019)
    ),
}


def parse_size(word: str) -> int:
    match = re.fullmatch(r"(\d+)(?:([kmg])i?)?b?", word.lower())
    size = int(match[1]) * {None: 1, "k": KIB, "m": MIB, "g": GIB}[match[2]] if match else 0
    if not 0 < size <= 4 * GIB or size % ELEMENT_BYTES:
        raise ValueError(
            f"'{word}' is neither a preset ({', '.join(SIZE_PRESETS)}) nor a size such as 64K: "
            f"a multiple of {ELEMENT_BYTES} bytes, up to 4G"
        )
    return size


def sizes_for(case: Case, words: list[str]) -> list[int]:
    sizes: set[int] = set()
    for word in words:
        if word in SIZE_PRESETS:
            preset = SIZE_PRESETS[word]
            sizes.update(size for size in preset if case.smallest <= size <= (case.largest or size))
        else:
            sizes.add(parse_size(word))
    return sorted(sizes)


def describe_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"
