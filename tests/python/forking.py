"""Runs a test's ranks as forked processes, which share the cost of the imports."""

import collections
import contextlib
import faulthandler
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
import unittest
from pathlib import Path

LIMIT = 300
SKIPPED = 77
SOAK = os.environ.get("SOAK") == "1"

os.environ.update(CONVOKE_INTERFACES="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")


def run_ranks(size, body, killed=()):
    """Calls body(rank, folder) in each of `size` processes. The `killed` must die by SIGKILL."""
    with tempfile.TemporaryDirectory() as folder:
        live = {start(body, rank, Path(folder)): rank for rank in range(size)}
        skipped = False
        try:
            while live:
                wait_until(lambda: any(map(has_ended, live)), LIMIT + 10)
                pid = next(filter(has_ended, live))
                rank, code = live.pop(pid), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                skipped |= code == SKIPPED
                if code not in (-signal.SIGKILL if rank in killed else 0, SKIPPED):
                    raise AssertionError(f"rank {rank} ended with {code}")
        finally:
            for pid in live:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    if skipped:
        raise unittest.SkipTest("a rank skipped it")


def start(body, rank, folder):
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    code = 1
    try:
        faulthandler.enable()
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(LIMIT)
        body(rank, folder)
        code = 0
    except unittest.SkipTest:
        code = SKIPPED
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def has_ended(pid):
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def wait_until(condition, limit=LIMIT):
    deadline = time.monotonic() + limit
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def meet(folder, name, rank, count):
    """Waits for `count` ranks to get here, with no help from a communicator."""
    (folder / f"{name}.{rank}").touch()
    wait_until(lambda: len(list(folder.glob(f"{name}.*"))) >= count)


def press_ctrl_c_once_blocked():
    """Sends SIGINT from another thread, once this one has stayed at one instruction for a while."""
    caller = threading.get_ident()

    def position():
        frame = sys._current_frames()[caller]
        return frame, frame.f_lasti

    def press():
        seen = collections.deque(maxlen=20)
        wait_until(lambda: seen.append(position()) or seen.count(seen[-1]) > 15)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press, daemon=True).start()


def die():
    os.kill(os.getpid(), signal.SIGKILL)
