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
    mean_goal: float
    worst_goal: float | None = None
    largest: int | None = None  # of the preset sizes
    shared_cores: int | None = None  # all ranks share so many cores; else each has its own


CASES = (
    Case("shm", "2 ranks, shared memory", 2, "shm", mean_goal=1.3, worst_goal=0.9),
    Case("tcp", "2 ranks, TCP on loopback", 2, "tcp", mean_goal=1.0),
    Case(
        "crowded",
        "8 ranks on 2 cores, shared memory",
        8,
        "shm",
        mean_goal=1.2,
        largest=16 * MIB,
        shared_cores=2,
    ),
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
            sizes.update(size for size in SIZE_PRESETS[word] if size <= (case.largest or size))
        else:
            sizes.add(parse_size(word))
    return sorted(sizes)


def describe_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"
