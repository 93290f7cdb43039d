"""Command-line types that the benchmarks share."""

import argparse
from collections.abc import Callable, Iterable


def list_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(argument: str) -> list[str]:
        for word in argument.split(","):
            if word not in choices:
                raise argparse.ArgumentTypeError(f"'{word}' is none of {', '.join(choices)}")
        return argument.split(",")

    return parse
