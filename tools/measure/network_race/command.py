"""The command line that the benchmarks of networks share."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from compare import CompareError
from compare.arguments import list_of
from harness import sandbox

from . import TITLES, YARDSTICK, contestants
from .model import Network, Row
from .report import report
from .results import Results
from .timing import Options, time_library, time_yardstick

Chosen = list[tuple[Network, list[Row]]]
Reporter = Callable[[Chosen, Results], str]

EPILOG = """\
The exit status is 1 if a contestant fails or gives a wrong result. A missed goal is only reported.
"""


def setting(argument: str) -> tuple[str, str]:
    name, equals, value = argument.partition("=")
    if not equals or not name.startswith("CONVOKE_"):
        raise argparse.ArgumentTypeError(f"'{argument}' is not of the form CONVOKE_NAME=VALUE")
    return name, value


def callers_path(argument: str) -> Path:
    """Resolves a path against the user's folder, since `./dev` changes directory."""
    return Path(os.environ.get("CALLERS_FOLDER", ""), argument)


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"./dev measure {Path(sys.argv[0]).stem}",
        description=description,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", default="*", help="networks or rows, with commas between; * is a wildcard")
    add("--list", action="store_true", help="name the rows, and time nothing")
    add(
        "--contestants",
        type=list_of(TITLES),
        default=list(TITLES),
        help=f"any of {','.join(TITLES)}",
    )
    add(
        "--results",
        type=callers_path,
        metavar="FILE",
        help="keep the times here, among earlier ones",
    )
    add("--report", action="store_true", help="print the table of --results, and time nothing")
    add("--timings", type=int, help="of each row; the default depends on how near its limit it is")
    add("--set", type=setting, action="append", default=[], metavar="CONVOKE_NAME=VALUE")
    arguments = parser.parse_args()
    if arguments.timings is not None and arguments.timings < 1:
        parser.error("--timings must be 1 or more")
    if arguments.report and not (arguments.results and arguments.results.exists()):
        parser.error("--report needs --results with the file of an earlier run")
    if arguments.results and not arguments.results.parent.is_dir():
        parser.error(f"there is no folder {arguments.results.parent} for --results")
    return arguments


def choose(networks: Sequence[Network], patterns: Sequence[str]) -> Chosen:
    def matches(network: Network, row: Row, pattern: str) -> bool:
        return fnmatchcase(network.name, pattern) or fnmatchcase(network.key(row), pattern)

    for pattern in patterns:
        if not any(matches(network, row, pattern) for network in networks for row in network.rows):
            raise CompareError(f"no row matches '{pattern}'; --list names them")
    chosen = (
        (network, [row for row in network.rows if any(matches(network, row, p) for p in patterns)])
        for network in networks
    )
    return [(network, rows) for network, rows in chosen if rows]


def race(chosen: Chosen, names: Sequence[str], options: Options, results: Results) -> bool:
    """Returns whether nothing failed."""
    sound = True
    for network, rows in chosen:
        for name in (name for name in names if name in network.contestants):
            for row in rows:
                results.set(network.key(row), name, None)
            try:
                for row, result in (
                    time_yardstick(network, rows, options)
                    if name == YARDSTICK
                    else time_library(network, rows, name, options)
                ):
                    results.set(network.key(row), name, result)
            except CompareError as error:
                print(f"FAILED: {TITLES[name]} on {network.name} {error}", file=sys.stderr)
                sound = False
    return sound


def run(networks: Sequence[Network], arguments: argparse.Namespace, reporter: Reporter) -> bool:
    chosen = choose(networks, [word.strip() for word in arguments.rows.split(",")])
    if arguments.list:
        print(*(network.key(row) for network, rows in chosen for row in rows), sep="\n")
        return True
    results = Results(arguments.results)
    names = [] if arguments.report else arguments.contestants
    if names and not sandbox.is_inside():
        contestants.install([n for n in names if any(n in each.contestants for each, _ in chosen)])
        sandbox.enter()
    sound = race(chosen, names, Options(dict(arguments.set), arguments.timings), results)
    print(reporter(chosen, results))
    return sound


def main(networks: Sequence[Network], description: str | None, reporter: Reporter = report) -> None:
    try:
        sys.exit(0 if run(networks, parse_arguments(description), reporter) else 1)
    except CompareError as error:
        sys.exit(f"measure: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
