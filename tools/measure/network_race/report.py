"""Judges the results, and prints them as a Markdown table."""

import json
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from compare import builds
from harness import program

from . import CONVOKE, PEERS, TITLES, YARDSTICK
from .model import Network, Row
from .results import Result, Results

MOST_PEER_LEAD = 1.05
PREDICTION_ERROR = 0.25


class Verdict(NamedTuple):
    text: str = ""
    met: bool | None = None  # None: there is nothing to judge

    def __str__(self) -> str:
        return f"{self.text}, MISSED" if self.met is False else self.text


def milliseconds(seconds: float) -> str:
    decimals = 4 if seconds < 0.0001 else 2 if seconds < 0.01 else 1 if seconds < 0.1 else 0
    return f"{seconds * 1000:,.{decimals}f}"


def time_cell(result: Result | None) -> str:
    if result is None:
        return ""
    flows = f" ({result.flows})" if result.flows else ""
    return f"{'' if result.finished else 'over '}{milliseconds(result.seconds)}{flows}"


def judge_goal(row: Row, key: str, own: Result, results: Results) -> Verdict:
    if row.goal is None:
        return Verdict()
    if not own.finished:
        return Verdict("stopped", met=False)
    reference = row.goal.reference
    if isinstance(reference, str):
        found = results.get(*((key, YARDSTICK) if reference == YARDSTICK else (reference, CONVOKE)))
        if found is None or not found.finished:
            return Verdict()
        reference = found.seconds
    return Verdict(*row.goal.judge(own.seconds, reference))


def judge_peers(key: str, own: Result, results: Results) -> Verdict:
    peers = [result for name in PEERS if (result := results.get(key, name))]
    if not peers:
        return Verdict()
    best = min(peers)
    if not own.finished:
        return Verdict("behind", met=False) if best.finished else Verdict()
    met = own.seconds <= MOST_PEER_LEAD * best.seconds
    return Verdict(f"{'' if best.finished else 'over '}{best.seconds / own.seconds:.2f}×", met)


def predicted_seconds(network: Network, row: Row, flags: Sequence[object]) -> float:
    command = ["plan", "--json", "-c", row.operation, "-b", row.size, *flags]
    with tempfile.NamedTemporaryFile("w") as file:
        if network.cluster_file is not None:
            links = {"links": network.planned_links} if network.planned_links else {}
            print(json.dumps({**network.cluster_file, **links}), file=file, flush=True)
            command += ["--cluster-file", file.name]
        plan = builds.execute(program("convoke_tool"), *map(str, command))
    return float(json.loads(plan)["predicted_us"]) / 1e6


def judge_prediction(network: Network, row: Row, own: Result) -> Verdict:
    if network.plan is None or not own.finished:
        return Verdict()
    prediction = predicted_seconds(network, row, network.plan)
    error = prediction / own.seconds - 1
    return Verdict(f"{milliseconds(prediction)} ({error:+.0%})", abs(error) <= PREDICTION_ERROR)


def as_markdown(lines: Sequence[Sequence[str]]) -> str:
    """The first two columns are words, and the rest figures."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * width if at < 2 else "-" * (width - 1) + ":" for at, width in enumerate(widths)]

    def padded(cells: Sequence[str]) -> str:
        pairs = enumerate(zip(cells, widths, strict=True))
        words = (cell.ljust(width) if at < 2 else cell.rjust(width) for at, (cell, width) in pairs)
        return f"| {' | '.join(words)} |"

    return "\n".join(map(padded, [lines[0], rule, *lines[1:]]))


def report(chosen: Sequence[tuple[Network, Sequence[Row]]], results: Results) -> str:
    titles = {**TITLES, YARDSTICK: f"{TITLES[YARDSTICK]} (flows)"}
    lines = [["Network", "Call", *titles.values(), "Goal", "Speed-up", "Predicted"]]
    judged: list[tuple[Verdict, ...]] = []
    for network, rows in chosen:
        for row in rows:
            key = network.key(row)
            verdicts = (Verdict(),) * 3
            if own := results.get(key, CONVOKE):
                verdicts = (
                    judge_goal(row, key, own, results),
                    judge_peers(key, own, results),
                    judge_prediction(network, row, own),
                )
            judged.append(verdicts)
            times = (time_cell(results.get(key, name)) for name in titles)
            title = network.title if row is rows[0] else ""
            lines.append([title, row.name, *times, *map(str, verdicts)])
    claims = (
        "The goal holds",
        f"No peer is over {MOST_PEER_LEAD - 1:.0%} ahead",
        f"The prediction is within {PREDICTION_ERROR:.0%}",
    )
    summary = []
    for claim, column in zip(claims, zip(*judged, strict=True), strict=True):
        if outcomes := [verdict.met for verdict in column if verdict.met is not None]:
            summary.append(f"{claim} in {sum(outcomes)} of {len(outcomes)} rows.")
    legend = "Times are in milliseconds. The speed-up is over the faster peer."
    return "\n".join([as_markdown(lines), "", legend, *summary])
