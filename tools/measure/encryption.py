"""Times allreduce between two unshaped hosts, where the cipher's cost shows most.

Convoke with encryption races PyTorch's Gloo, which sends plain text. Without it, it races Open MPI.

example:
  ./dev measure encryption --rows encrypted --timings 15
"""

# programs: driven_loop

from statistics import geometric_mean
from typing import NamedTuple

from compare.cases import MIB, describe_size
from network_race import CONVOKE, GLOO, OPEN_MPI, TITLES, command
from network_race.model import Network, Row
from network_race.report import Verdict, as_markdown
from network_race.results import Results

SIZES = [8**power for power in range(1, 10)]
MOST_CALLS = 100  # each doubles the values, which must stay finite


class Race(NamedTuple):
    title: str
    encryption: str
    peer: str
    least_mean: float  # of the speed-ups
    least: float = 0  # at any size


RACES = {
    "encrypted": Race("Encrypted", "auto", GLOO, least_mean=2, least=0.7),
    "plain": Race("`CONVOKE_ENCRYPTION=off`", "off", OPEN_MPI, least_mean=1.1),
}


def allreduce(size: int) -> Row:
    calls = min(max(64 * MIB // size, 1), MOST_CALLS)
    return Row(describe_size(size), "allreduce", size, calls=calls)


NETWORKS = [
    Network(
        name,
        race.title,
        lambda cluster: cluster.add_hosts(2),
        [allreduce(size) for size in SIZES],
        settings={"CONVOKE_ENCRYPTION": race.encryption},
        contestants=[CONVOKE, race.peer],
    )
    for name, race in RACES.items()
]


def table(network: Network, rows: list[Row], results: Results) -> str:
    """A size counts only if both finished it, and the mean is judged only if all sizes count."""
    race = RACES[network.name]
    lines = [["Case", "Size", TITLES[CONVOKE], TITLES[race.peer], "Speed-up"]]
    speed_ups = []
    for row in rows:
        pair = [results.get(network.key(row), name) for name in (CONVOKE, race.peer)]
        own, peer = (each.seconds if each and each.finished else None for each in pair)
        verdict = Verdict()
        if own and peer:
            speed_ups.append(peer / own)
            verdict = Verdict(f"{peer / own:.2f}×", peer / own >= race.least)
        times = (f"{seconds * 1e6:,.1f}" if seconds else "" for seconds in (own, peer))
        lines.append([race.title if row is rows[0] else "", row.name, *times, str(verdict)])
    if len(speed_ups) == len(SIZES):
        mean = geometric_mean(speed_ups)
        lines.append(["", "Mean", "", "", str(Verdict(f"{mean:.2f}×", mean >= race.least_mean))])
    return as_markdown(lines)


def report(chosen: command.Chosen, results: Results) -> str:
    tables = [table(network, rows, results) for network, rows in chosen]
    return "\n\n".join([*tables, "Times are in microseconds. Means are geometric."])


if __name__ == "__main__":
    command.main(NETWORKS, __doc__, report)
