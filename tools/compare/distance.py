"""Finds whether the latency between two cores changes, as it can on a virtual machine."""

import math
from dataclasses import dataclass, replace
from statistics import quantiles

from . import builds
from .cases import CASES, Case
from .contestants import Launch, convoke_run
from .race import run_job

NEAR, FAR, ANY = "near", "far", "any"
LEAST_RATIO = 2.5  # below this, the samples are one distance and its noise
SURVEYS = 12  # of a few seconds each, since cores may keep one distance for longer than that


@dataclass(frozen=True)
class Distances:
    """Nanoseconds for a cache line to pass between two cores."""

    near: float
    far: float

    @staticmethod
    def of(samples: list[float]) -> "Distances | None":
        """None unless the samples show two distinct latencies, each in at least 4% of them."""
        cuts = quantiles(samples, n=25)
        return Distances(cuts[0], cuts[-1]) if cuts[-1] >= LEAST_RATIO * cuts[0] else None

    def hold(self, side: str, case: Case, launch: Launch) -> Launch:
        """Makes the loop keep only the times taken at that distance, if the case has two cores."""
        if (case.shared_cores or case.ranks) != 2 or not launch.bound:
            return launch
        border = math.sqrt(self.near * self.far)
        window = f"0 {border}" if side == NEAR else f"{border} inf"
        return replace(launch, environment=launch.environment | {"LOOP_DISTANCE": window})


def survey() -> Distances | None:
    command = [*convoke_run(CASES[0], bind=True), str(builds.bare_loop("survey"))]
    for _ in range(SURVEYS):
        lines = run_job(command, {}, limit=60).splitlines()
        if distances := Distances.of([float(line.split()[1]) for line in lines]):
            return distances
    return None
