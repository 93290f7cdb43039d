"""Times float32 collectives in Convoke, in its peers and in a bare loop."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import CompareError, plot, report
from .arguments import list_of
from .cases import CASES, SIZE_PRESETS, Case, sizes_for
from .contestants import (
    BASELINE,
    CONVOKE,
    PEERS,
    YARDSTICKS,
    Launch,
    baseline,
    convoke,
    one_cpu_per_core,
)
from .distance import ANY, FAR, NEAR, Distances, survey
from .race import Race, run_race

EXAMPLES = """\
The exit status is 1 if a contestant fails or gives a wrong result. A missed goal is only reported.

examples:
  ./dev compare --cases shm --sizes between,primes
  ./dev compare --contestants convoke,ompi-ob1 --sizes 8,64K --rounds 9
  ./dev compare --contestants convoke --baseline HEAD~1
"""


def size_list(argument: str) -> list[str]:
    try:
        sizes_for(CASES[0], argument.split(","))
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
    return argument.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev compare",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    lists = {
        "--cases": [case.name for case in CASES],
        "--contestants": [CONVOKE, *PEERS, *YARDSTICKS],
    }
    for flag, names in lists.items():
        add(flag, type=list_of(names), default=names, help=f"any of {','.join(names)}")
    presets = ",".join(SIZE_PRESETS)
    add("--sizes", type=size_list, default=["standard"], help=f"such as 8,64K, or any of {presets}")
    add("--ranks", type=int, help="in place of each case's own number")
    add("--rounds", type=int, default=5, help="the median of so many is shown (default: 5)")
    add("--seconds", type=float, default=0.04, help="for each size in a round (default: 0.04)")
    add(
        "--cores",
        choices=(NEAR, FAR, ANY),
        default=NEAR,
        help="where cores move, time only while they lie so (default: near)",
    )
    add("--baseline", metavar="PATH_OR_GIT_REV", help="another build of Convoke to race")
    add("--plot", type=Path, metavar="FILE.svg", help="also draw the times")
    add("--json", action="store_true", help="print JSON, with every round's times")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not arguments.seconds > 0:
        parser.error("--rounds and --seconds must be above zero")
    if arguments.ranks is not None and arguments.ranks < 2:
        parser.error("--ranks must be 2 or more")
    return arguments


def with_ranks(case: Case, ranks: int | None) -> Case:
    if ranks is None or ranks == case.ranks:
        return case
    cores = len(one_cpu_per_core())
    shared_cores = case.shared_cores or (cores if ranks > cores else None)
    title = case.title.replace(str(case.ranks), str(ranks), 1)
    return replace(case, ranks=ranks, title=title, shared_cores=shared_cores)


def find_distances(side: str) -> Distances | None:
    distances = survey() if side != ANY and len(one_cpu_per_core()) > 1 else None
    if distances:
        print(
            f"Cores lie {distances.near:.0f} or {distances.far:.0f} ns apart, by turns. "
            f"Calls are timed while they are {side}.\n",
            file=sys.stderr,
        )
    return distances


def compare(arguments: argparse.Namespace) -> list[Race]:
    everyone: dict[str, Callable[[Case], Launch | None]] = {CONVOKE: convoke, **PEERS, **YARDSTICKS}
    contestants = {name: everyone[name] for name in arguments.contestants}
    if arguments.baseline:
        contestants[BASELINE] = partial(baseline, arguments.baseline)

    distances = find_distances(arguments.cores)
    races = []
    for case in (with_ranks(c, arguments.ranks) for c in CASES if c.name in arguments.cases):
        launches = {
            name: distances.hold(arguments.cores, case, ready) if distances else ready
            for name, prepare in contestants.items()
            if (ready := prepare(case))
        }
        sizes = sizes_for(case, arguments.sizes)
        races.append(run_race(case, launches, sizes, arguments.rounds, arguments.seconds))
        if not arguments.json:
            print(report.as_table(races[-1]), flush=True)
    return races


def main() -> int:
    arguments = parse_arguments()
    try:
        races = compare(arguments)
    except CompareError as error:
        print(f"compare: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    if arguments.plot:
        arguments.plot.write_text(plot.draw(races))
    if arguments.json:
        cases = [report.as_json(race) for race in races]
        print(json.dumps({"format_version": report.JSON_FORMAT_VERSION, "cases": cases}, indent=2))
    return 1 if any(race.failed for race in races) else 0


if __name__ == "__main__":
    sys.exit(main())
