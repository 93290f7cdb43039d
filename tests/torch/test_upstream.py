"""Runs the tests that PyTorch ships for Gloo, with Convoke in its place.

It runs a seeded sample, or all with SOAK=1. Arguments name the tests to run instead.
"""

import functools
import os
import random
import sys
import unittest
from datetime import timedelta

import forking

RANKS = 3
SAMPLE = 25
SEED = 7

# Gloo's tests are the ones for CPUs. The real Gloo could not start with this transport.
os.environ.update(BACKEND="gloo", WORLD_SIZE=str(RANKS))
os.environ.update(CONVOKE_REPLACE_GLOO="1", GLOO_DEVICE_TRANSPORT="none")

import torch.distributed as dist  # noqa: E402
from torch.testing._internal import common_distributed, common_utils  # noqa: E402
from torch.testing._internal.distributed import distributed_test as upstream  # noqa: E402

import convoke.torch  # noqa: E402

ONLY_FOR_GLOO = {"test_ddp_logging_data_cpu": "counts Gloo's threads"}
EXITS_THAT_SKIP = {skip.exit_code for skip in common_distributed.TEST_SKIPS.values()}


class Upstream(upstream.TestDistBackend, upstream.DistributedTest._DistTestBase):
    pass


def run_rank(name, rank, folder):
    for subfolder in ("barrier", "test_dir"):
        (folder / subfolder).mkdir(exist_ok=True)
    os.chdir(folder)
    os.environ.update(TEMP_DIR=str(folder), INIT_METHOD=f"file://{folder}/init")
    case = Upstream(name)
    case.rank, case.file_name = rank, str(folder / "store")
    timeout = timedelta(seconds=forking.LIMIT)
    dist.init_process_group("gloo", case.init_method, timeout, RANKS, rank)
    forking.meet(folder, "joined", rank, RANKS)
    common_utils.set_rng_seed()
    try:
        getattr(case, name)()
    except SystemExit as exit:
        if exit.code in EXITS_THAT_SKIP:
            raise unittest.SkipTest from exit
        raise
    forking.meet(folder, "ended", rank, RANKS)
    dist.destroy_process_group()


def candidates():
    names = unittest.TestLoader().getTestCaseNames(Upstream)
    applicable = [n for n in names if not getattr(getattr(Upstream, n), "__unittest_skip__", False)]
    random.Random(SEED).shuffle(applicable)
    return [name for name in applicable if name not in ONLY_FOR_GLOO]


def main():
    convoke.torch.build()
    passed, failed = 0, []
    for name in sys.argv[1:] or candidates():
        if passed == SAMPLE and not forking.SOAK:
            break
        try:
            forking.run_ranks(RANKS, functools.partial(run_rank, name))
        except unittest.SkipTest:
            continue  # it needs GPUs or more ranks, and the next one takes its place
        except AssertionError as error:
            failed.append(name)
            print(f"{name}: {error}")
        else:
            passed += 1
            print(f"{name}: ok")
    print(f"{passed} passed, {len(failed)} failed", *failed)
    return 0 if not failed and passed >= (len(sys.argv[1:]) or SAMPLE) else 1


if __name__ == "__main__":
    sys.exit(main())
