"""Processes that a test starts, watches and ends."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

# Seconds. It only ends a hang, so it allows for sanitizers on a loaded machine.
TIME_LIMIT = 240.0

# Nothing else is inherited, so that no setting or launcher around the test reaches a rank.
INHERITED = re.compile(r"PATH|HOME|TMPDIR|LD_LIBRARY_PATH|SOAK|[A-Z]+SAN_[A-Z_]+")

Environment = Mapping[str, object]


def program(target: str) -> str:
    """The path of an executable that the test's line in CMakeLists.txt lists under PROGRAMS."""
    path = os.environ.get(f"PROGRAM_{target}")
    if path is None:
        raise RuntimeError(f"run this test through CTest, or set PROGRAM_{target} to that program")
    return path


def wait_until(condition: Callable[[], object], limit: float) -> bool:
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


class Process:
    """A running command. It dies with the test, even if the test is killed."""

    def __init__(self, command: Sequence[str], env: Environment, name: str) -> None:
        self.name = name
        inherited = {key: value for key, value in os.environ.items() if INHERITED.fullmatch(key)}
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (close() closes it)
        self._last_output = ""
        self._closed = False
        self._child = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command],
            env={**inherited, **{key: str(value) for key, value in env.items()}},
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        self.pid = self._child.pid

    @property
    def status(self) -> int | None:
        """The exit status, minus the signal that ended it, or None while it runs."""
        if self._closed:
            return self._child.returncode
        # It stays unreaped, so that its id cannot pass to a stranger before close() uses it.
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if end is None:
            return None
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

    @property
    def output(self) -> str:
        """Its stdout and stderr so far."""
        if self._closed:
            return self._last_output
        return self.output_from(0).decode(errors="replace")

    def output_from(self, offset: int) -> bytes:
        descriptor = self._output.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size - offset, offset)

    def report(self) -> str:
        state = "still running" if self.status is None else f"status {self.status}"
        return f"--- {self.name} (pid {self.pid}): {state}\n{self.output}"

    def tell(self, line: str) -> None:
        """Writes a line to its stdin."""
        assert self._child.stdin is not None
        self._child.stdin.write(f"{line}\n".encode())

    def signal(self, number: int) -> None:
        assert not self._closed
        os.kill(self.pid, number)

    def expect(self, pattern: str, limit: float = TIME_LIMIT) -> re.Match[str]:
        """Waits for a regular expression to appear in its output."""
        wait_until(lambda: self.status is not None or re.search(pattern, self.output), limit)
        match = re.search(pattern, self.output)
        if match is None:
            raise AssertionError(f"expected {pattern!r}\n{self.report()}")
        return match

    def wait(self, limit: float = TIME_LIMIT) -> int:
        return Job([self]).wait(limit)[0]

    def check(self, limit: float = TIME_LIMIT) -> str:
        """Waits for it to succeed, and returns its output."""
        return Job([self]).check(limit)[0]

    def close(self) -> None:
        """Kills it and its process group."""
        if self._closed:
            return
        self._last_output = self.output
        self._closed = True
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._child.communicate()
        self._output.close()


class Job(list[Process]):
    """Processes that are waited for together, such as ranks in order."""

    def report(self) -> str:
        return "\n".join(process.report() for process in self)

    def expect(self, pattern: str, limit: float = TIME_LIMIT) -> list[re.Match[str]]:
        return [process.expect(pattern, limit) for process in self]

    def wait(self, limit: float = TIME_LIMIT) -> list[int]:
        """Returns every status. Past the limit, it kills them all and fails the test."""
        if not wait_until(lambda: all(process.status is not None for process in self), limit):
            report = self.report()
            for process in self:
                process.close()
            raise AssertionError(f"not done after {limit} s\n{report}")
        return [process.status or 0 for process in self]

    def check(self, limit: float = TIME_LIMIT) -> list[str]:
        """Waits for all to succeed, and returns their outputs."""
        if any(self.wait(limit)):
            raise AssertionError(f"a process failed\n{self.report()}")
        return [process.output for process in self]
