"""A race's results, as a table or as JSON."""

from statistics import geometric_mean

from .cases import describe_size
from .contestants import BARE, BASELINE, FLOOR
from .race import Race

JSON_FORMAT_VERSION = 1
MOST_STOLEN = 0.03
BASELINE_GOAL = 0.91  # at most 10% slower


def describe_time(microseconds: float) -> str:
    decimals = 2 if microseconds < 10 else 1 if microseconds < 1000 else 0
    return f"{microseconds:,.{decimals}f}"


def verdict(goal: float | None, met: bool) -> str:
    return f" (goal {goal}x: {'met' if met else 'MISSED'})" if goal else ""


def against_goal(speed_up: float, goal: float | None) -> str:
    return f"{speed_up:.2f}x{verdict(goal, speed_up >= (goal or 0))}"


def summarise(
    speed_ups: dict[int, float], mean_goal: float | None, worst_goal: float | None
) -> str:
    worst = min(speed_ups, key=lambda size: speed_ups[size])
    return (
        f"geometric mean {against_goal(geometric_mean(speed_ups.values()), mean_goal)}; "
        f"worst, at {describe_size(worst)}, {against_goal(speed_ups[worst], worst_goal)}"
    )


def as_table(race: Race) -> str:
    rows = [["us a call", *map(describe_size, race.sizes)]]
    for name in race.rounds:
        rows.append([name, *(describe_time(race.time(name, size)) for size in race.sizes)])
    notes = []
    if over_peers := race.speed_ups():
        rows.append(["fastest peer", *map(race.fastest_peer, race.sizes)])
        rows.append(["speed-up", *(f"{ratio:.2f}x" for ratio in over_peers.values())])
        goals = race.case.mean_goal, race.case.worst_goal
        notes.append(f"Over the fastest peer: {summarise(over_peers, *goals)}")
    for name, goal in ((BARE, race.case.bare_goal), (FLOOR, None)):
        if lags := [1 / ratio for ratio in race.speed_ups(name).values()]:
            rows.append([f"time / {name}", *(f"{lag:.2f}x" for lag in lags)])
            mean = geometric_mean(lags)
            judged = verdict(goal, mean <= (goal or 0))
            notes.append(f"Time over that of {name}: geometric mean {mean:.2f}x{judged}")
    if over_baseline := race.speed_ups(BASELINE):
        rows.append(["over baseline", *(f"{ratio:.2f}x" for ratio in over_baseline.values())])
        notes.append(f"Over the baseline: {summarise(over_baseline, BASELINE_GOAL, BASELINE_GOAL)}")
    if race.stolen > MOST_STOLEN:
        notes.append(f"NOISY: the hypervisor took {race.stolen:.0%} of the CPUs' time")
    notes += [f"Dropped {name} after the first round: {why}" for name, why in race.hopeless.items()]
    notes += [f"FAILED: {name} {why}" for name, why in race.failed.items()]

    lines = [f"{label:<14}" + "".join(f"{cell:>12}" for cell in cells) for label, *cells in rows]
    return "\n".join([race.case.title, *lines, *notes, ""])


def speed_ups_as_json(speed_ups: dict[int, float]) -> dict[str, object] | None:
    ratios = list(speed_ups.values())
    if not ratios:
        return None
    return {"by_size": ratios, "mean": geometric_mean(ratios), "worst": min(ratios)}


def as_json(race: Race) -> dict[str, object]:
    return {
        "case": race.case.name,
        "operation": race.case.operation,
        "ranks": race.case.ranks,
        "transport": race.case.transport,
        "goals": {"mean": race.case.mean_goal, "worst": race.case.worst_goal},
        "bytes": race.sizes,
        "contestants": {
            name: {
                "median_us": [race.time(name, size) for size in race.sizes],
                "rounds_us": [list(times.values()) for times in rounds],
            }
            for name, rounds in race.rounds.items()
        },
        "speed_up": speed_ups_as_json(race.speed_ups()),
        "over_bare_loop": speed_ups_as_json(race.speed_ups(BARE)),
        "over_baseline": speed_ups_as_json(race.speed_ups(BASELINE)),
        "stolen": race.stolen,
        "hopeless": race.hopeless,
        "failed": race.failed,
    }
