"""Times how soon every survivor of a failure returns, naming the right rank, at 8 ranks."""

# programs: puppet

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from stage import DIED, LARGE, SMALL, Group, Pending, Reply, Scene
from target_table import Case, run

SPREAD = (2, 2, 2, 2)
VICTIM = 5
LIMIT_MS = 500  # the peer timeout or the deadline, where a row has one


def slowest(replies: list[Reply], event: float) -> float:
    return max(reply.ended for reply in replies) - event


def start_calls(scene: Scene, **env: object) -> tuple[Group, list[Pending]]:
    """Returns a group in the middle of back-to-back calls, and the survivors' pending calls."""
    group = scene.start_busy(SPREAD, **env)
    calls = group.begin("allreduce", count=scene.count, repeat=0, thread=1)
    time.sleep(0.05)
    del calls[VICTIM]
    return group, calls


def kill(scene: Scene) -> float:
    group, calls = start_calls(scene)
    event = time.monotonic()
    group[VICTIM].kill()
    return slowest(group.expect_blame(calls, "PEER_LOST", [VICTIM], DIED), event)


def abort(scene: Scene) -> float:
    group, calls = start_calls(scene)
    event = time.monotonic()
    group[VICTIM].begin("abort")
    return slowest(group.expect_blame(calls, "ABORTED", [VICTIM]), event)


def vanish(scene: Scene) -> float:
    """Counts from before the rule is asked for, so the figure includes nft's own time."""
    group, calls = start_calls(scene, CONVOKE_PEER_TIMEOUT=f"{LIMIT_MS}ms")
    del calls[VICTIM - 1]
    event = time.monotonic()
    scene.cluster.network.partition([group[VICTIM].host])
    replies = group.expect_blame(calls, "PEER_LOST", [VICTIM - 1, VICTIM], "unreachable")
    return slowest(replies, event) - LIMIT_MS / 1000


def miss_deadline(scene: Scene, group: Group, cause: str) -> float:
    event = time.monotonic()
    calls = group.without(VICTIM).begin("allreduce", count=scene.count, timeout=LIMIT_MS)
    return slowest(group.expect_blame(calls, "TIMEOUT", [VICTIM], cause), event) - LIMIT_MS / 1000


def stop(scene: Scene) -> float:
    group = scene.start_busy(SPREAD)
    group[VICTIM].stop()
    return miss_deadline(scene, group, "is stopped")


def never_call(scene: Scene) -> float:
    return miss_deadline(scene, scene.start_busy(SPREAD), "has not made this call")


def shrink(scene: Scene) -> float:
    """From the kill until every survivor has finished a small allreduce in the shrunken group."""
    group = scene.start_busy(SPREAD)
    survivors = group.without(VICTIM)
    calls = group.begin("allreduce", count=scene.count, repeat=0)
    shrinks = survivors.begin("shrink")
    next_calls = survivors.begin("allreduce")
    time.sleep(0.05)
    event = time.monotonic()
    group[VICTIM].kill()
    del calls[VICTIM]
    group.expect_blame(calls, "PEER_LOST", [VICTIM])
    survivors.expect_members(shrinks)
    for call in next_calls:
        call.succeed()
    return slowest([call.wait() for call in next_calls], event)


class Row(NamedTuple):
    name: str
    measure: Callable[[Scene], float]
    target_ms: int
    needs_hosts: bool = False


ROWS = [
    Row("a rank is killed", kill, 100),
    Row("abort", abort, 100),
    Row("packets vanish, past the peer timeout", vanish, 1000, needs_hosts=True),
    Row("a rank is stopped, past the deadline", stop, 1000),
    Row("a rank never calls, past the deadline", never_call, 1000),
    Row("working again after a kill", shrink, 250),
]


def case(row: Row, across: bool, count: int) -> Case:
    size = "16 B" if count == SMALL else "4 MiB"
    label = f"{row.name:<38}{len(SPREAD) if across else 1:>6}{size:>9}"
    return Case(label, lambda cluster: row.measure(Scene(cluster, across, count)), row.target_ms)


if __name__ == "__main__":
    cases = [
        case(row, across, count)
        for row in ROWS
        for across in ((True,) if row.needs_hosts else (False, True))
        for count in (SMALL, LARGE)
    ]
    heading = f"{'event':<38}{'hosts':>6}{'message':>9}"
    sys.exit(run("failures", __doc__, "The slowest survivor's time", heading, cases))
