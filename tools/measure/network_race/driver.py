"""The side of control.py's protocol that gives the orders."""

import contextlib
import select
import signal
import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from compare import CompareError
from harness import Job
from harness.process import Environment, wait_until

SET_UP_SECONDS = 120  # to start, or to fill buffers
STOP_SECONDS = 5


class TooSlow(CompareError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"gave no answer in {seconds:.0f} s")


class Driver:
    def __init__(self, folder: Path, ranks: int, start: Callable[[Environment], Job]) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(folder / "control"))
        self._listener.listen(ranks)
        self._size = ranks
        self._ranks: list[socket.socket] = []
        self._busy = True
        self.job = start({"LOOP_CONTROL": folder / "control"})

    def time(self, operation: str, size: int, calls: int, patience: float) -> float:
        """The seconds a call, from the first rank's start to the last rank's end."""
        self._busy = True
        try:
            while len(self._ranks) < self._size:
                self._await([self._listener], SET_UP_SECONDS)
                self._ranks.append(self._listener.accept()[0])
            self._ask(f"{operation} {size} {calls}", SET_UP_SECONDS)
        except TooSlow as error:
            raise CompareError(f"{error}, before any call\n{self._report()}") from None
        starts, ends, wrong = zip(*map(str.split, self._ask("go", patience)), strict=True)
        self._busy = False
        if count := sum(map(int, wrong)):
            raise CompareError(f"gave {count} wrong elements")
        return (max(map(float, ends)) - min(map(float, starts))) / calls

    def close(self) -> None:
        """Idle ranks exit when their socket closes. Busy ones get SIGTERM, which mpiexec relays."""
        for connection in [self._listener, *self._ranks]:
            connection.close()
        for process in self.job if self._busy else []:
            with contextlib.suppress(ProcessLookupError):
                process.signal(signal.SIGTERM)
        wait_until(lambda: all(process.status is not None for process in self.job), STOP_SECONDS)

    def _report(self) -> str:
        """The job's report, with only one process for each distinct output."""
        return Job({process.output: process for process in reversed(self.job)}.values()).report()

    def _ask(self, order: str, patience: float) -> list[str]:
        with contextlib.suppress(ConnectionError):  # the missing answer reports it
            for rank in self._ranks:
                rank.sendall(f"{order}\n".encode())
        self._await(self._ranks, patience)
        with contextlib.suppress(ConnectionError):
            answers = [rank.recv(256).decode() for rank in self._ranks]
            if all(answers):
                return answers
        raise CompareError(f"lost a rank\n{self._report()}")

    def _await(self, sockets: Sequence[socket.socket], patience: float) -> None:
        deadline = time.monotonic() + patience
        for each in sockets:
            while not select.select([each], [], [], 0.2)[0]:
                if any(process.status is not None for process in self.job):
                    raise CompareError(f"ended early\n{self._report()}")
                if time.monotonic() > deadline:
                    raise TooSlow(patience)
