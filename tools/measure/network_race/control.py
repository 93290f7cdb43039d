"""Tells a job's ranks what to call and when, over a Unix socket that no shaped link delays.

A rank connects to the path in LOOP_CONTROL. Each line to it gets one line back:

    OPERATION BYTES CALLS  ->  ready                         it has filled its buffers
    go                     ->  START END WRONG_ELEMENTS      in seconds of the monotonic clock
"""

import os
import socket
import time
from collections.abc import Callable
from typing import NamedTuple


class Batch(NamedTuple):
    call: Callable[[], object]
    count_wrong: Callable[[], int]


def obey(prepare: Callable[[str, int, int], Batch]) -> None:
    """A rank's side, for those written in Python. tools/compare/loop/driven.cpp is the other."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["LOOP_CONTROL"])
        orders = connection.makefile()
        for order in orders:
            operation, size, calls = order.split()
            batch = prepare(operation, int(size), int(calls))
            connection.sendall(b"ready\n")
            orders.readline()
            start = time.monotonic()
            for _ in range(int(calls)):
                batch.call()
            end = time.monotonic()
            connection.sendall(f"{start} {end} {batch.count_wrong()}\n".encode())
