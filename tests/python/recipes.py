"""Runs the manual's recipe for going on without a rank, while a rank dies at a random moment."""

import functools
import itertools
import os
import random
import re
import threading
from pathlib import Path

import forking

RANKS = 4
LENGTH = 20_000
ROUNDS = 300 if forking.SOAK else 20


def of(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    (recipe,) = (
        block for block in re.findall(r"```python\n(.*?)```", text, re.S) if "shrink" in block
    )
    return compile(recipe, page, "exec")


def check_under_kills(join):
    """join(rank, folder) gives a function that sums LENGTH copies of a number by the recipe."""
    for seed in range(ROUNDS):
        victim = seed // 2 % RANKS
        forking.run_ranks(RANKS, functools.partial(take_steps, join, seed, victim), [victim])


def take_steps(join, seed, victim, rank, folder):
    os.environ["CONVOKE_TRANSPORTS"] = ("tcp", "shm")[seed % 2]
    add_up = join(rank, folder)
    forking.meet(folder, "joined", rank, RANKS)
    for step in itertools.count(1):
        if step == 3 and rank == victim:
            threading.Timer(random.Random(seed).uniform(0, 0.01), forking.die).start()
        sums = add_up(float(step))
        total = float(sums[0])
        assert (sums == total).all(), f"seed {seed}: step {step} gave uneven sums"
        if total != RANKS * step:
            break
    assert total == (RANKS - 1) * step, f"seed {seed}: step {step} gave {total}"
    # All survivors must have lost the victim in the same step.
    assert add_up(float(step))[0] == total, f"seed {seed}: the survivors are at different steps"
    forking.meet(folder, "ended", rank, RANKS - 1)
