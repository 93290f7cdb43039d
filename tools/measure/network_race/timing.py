"""Warms a contestant up, and decides how often to time it. The rules are the same for all."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from compare.cases import MIB
from harness import Cluster

from . import CONVOKE, YARDSTICK
from .contestants import STARTERS, hosts_of
from .driver import Driver, TooSlow
from .model import Network, Row, Transfer
from .report import milliseconds
from .results import Result

# The best time counts, since BBR stalls a connection for 200 ms every 10 s. The next three
# constants are multiples of the row's limit, the time that its links need.
UNBEATABLE = 1.02
FAR_BEHIND = (2, 1.2)  # after one timing, and after two
PATIENCE = 6.5
LEAST_PATIENCE = 3.5  # seconds
TIMINGS = 3
AGREEMENT = 1.03  # two timings as close as this need no third
QUICK_TIMINGS = 7  # where one takes under QUICK seconds, and the machine's noise counts for more
QUICK = 0.3
COSTLY = 3  # seconds; a shorter timing is repeated however far behind it is
LEAST_WARMING = 0.05  # seconds; a shorter warm-up call counts as this long
FLOWS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Options:
    settings: Mapping[str, str]  # Convoke's
    timings: int | None  # in place of the rules above


@contextmanager
def running(network: Network, contestant: str, options: Options) -> Iterator[Driver]:
    """Each contestant gets a new network, since Linux remembers what TCP found out about a path."""
    with closing(Cluster()) as cluster:
        placement = network.build(cluster)
        if contestant == YARDSTICK:
            placement = hosts_of(placement)
        settings = {**network.settings, **options.settings} if contestant == CONVOKE else {}
        if contestant == CONVOKE and network.cluster_file is not None:
            (cluster.folder / "cluster.json").write_text(json.dumps(network.cluster_file))
            settings["CONVOKE_TOPOLOGY"] = str(cluster.folder / "cluster.json")
        start = STARTERS[contestant]
        driver = Driver(
            cluster.folder,
            len(placement),
            lambda env: start(cluster, placement, {**env, **settings}),
        )
        with closing(driver):
            yield driver
        if lost := cluster.frames_lost_to_load():
            print(
                f"NOISY: too busy a machine lost {lost} frames of {network.name}", file=sys.stderr
            )
        if contestant == CONVOKE:
            print(*(rank.output for rank in driver.job), sep="", end="", file=sys.stderr)


def is_unbeatable(row: Row, seconds: float) -> bool:
    return row.limit is not None and seconds <= UNBEATABLE * row.limit


def is_enough(row: Row, times: Sequence[float]) -> bool:
    if is_unbeatable(row, min(times)):
        return True
    if min(times) * row.calls < QUICK:
        return len(times) >= QUICK_TIMINGS
    if len(times) >= TIMINGS or (len(times) > 1 and max(times) <= AGREEMENT * min(times)):
        return True
    is_far_behind = row.limit is not None and min(times) > FAR_BEHIND[len(times) - 1] * row.limit
    return is_far_behind and min(times) * row.calls > COSTLY


def patience_for(row: Row) -> float:
    return LEAST_PATIENCE + PATIENCE * (row.limit or 0) * row.calls


def time_once(driver: Driver, operation: str, row: Row) -> float:
    return driver.time(operation, row.size, row.calls, patience_for(row))


def warm_up(driver: Driver, operation: str, row: Row, seconds: float) -> None:
    """A large call is warmed up by calls of an eighth of its size."""
    smaller = replace(row, size=row.size // 8) if row.size >= 16 * MIB else row
    while seconds > 0:
        seconds -= max(time_once(driver, operation, smaller) * row.calls, LEAST_WARMING)


def time_more(
    driver: Driver, operation: str, row: Row, times: list[float], options: Options
) -> None:
    while len(times) < options.timings if options.timings else not is_enough(row, times):
        times.append(time_once(driver, operation, row))


def note(network: Network, row: Row, who: str, times: Sequence[float]) -> None:
    figures = "  ".join(map(milliseconds, times))
    print(f"  {network.key(row):36}{who:15}{figures} ms", file=sys.stderr, flush=True)


def time_library(
    network: Network, rows: Sequence[Row], contestant: str, options: Options
) -> Iterator[tuple[Row, Result]]:
    """One job does all the rows, unless it has to be stopped in one."""
    left = list(rows)
    while left:
        with running(network, contestant, options) as driver:
            while left:
                row = left.pop(0)
                try:
                    warm_up(driver, row.operation, row, network.warm_up)
                    times = [time_once(driver, row.operation, row)]
                    time_more(driver, row.operation, row, times, options)
                except TooSlow:
                    note(network, row, f"{contestant}, over", [patience_for(row) / row.calls])
                    yield row, Result(patience_for(row) / row.calls, finished=False)
                    break
                note(network, row, contestant, times)
                yield row, Result(min(times))


def best_flows(driver: Driver, network: Network, row: Row, options: Options) -> Result:
    """Doubles and halves the number of flows while that helps, and then repeats the best."""

    def operation(flows: int) -> str:
        return json.dumps([flows, row.traffic], separators=(",", ":"))

    choices = FLOWS if row.size >= MIB else FLOWS[:1]
    times: dict[int, list[float]] = {}
    untried = [next(count for count in choices if count >= row.likely_flows)]
    while untried:
        flows = untried[0]
        warm_up(driver, operation(flows), row, network.warm_up)
        times[flows] = [time_once(driver, operation(flows), row)]
        best = min(times, key=lambda count: times[count])
        if is_unbeatable(row, times[best][0]):
            break
        untried = [count for count in (2 * best, best // 2) if count in set(choices) - set(times)]
    time_more(driver, operation(best), row, times[best], options)
    for flows, seconds in times.items():
        note(network, row, f"{YARDSTICK} x {flows}", seconds)
    return Result(min(times[best]), flows=best)


def time_yardstick(
    network: Network, rows: Sequence[Row], options: Options
) -> Iterator[tuple[Row, Result]]:
    """Rows that move the same bytes share one result."""
    known: dict[tuple[tuple[Transfer, ...], int], Result] = {}
    rows = [row for row in rows if row.traffic]
    if not rows:
        return
    with running(network, YARDSTICK, options) as driver:
        for row in rows:
            if (row.traffic, row.size) not in known:
                known[row.traffic, row.size] = best_flows(driver, network, row, options)
            yield row, known[row.traffic, row.size]
