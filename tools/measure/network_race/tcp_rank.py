"""One host of the yardstick: blocking sockets with default buffers, and a thread for each flow.

Its argument gives every host's address on each interface, as JSON. An operation is JSON too: the
number of flows that each transfer is split over, and the transfers.
"""

import json
import os
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .control import Batch, obey

PORT = 7000
NAME_BYTES = 64
FITS_A_SOCKET = 16 << 10  # so much is sent at once, and needs no thread


class Flows:
    def __init__(self, host: int, addresses: list[dict[str, str]]) -> None:
        self._host = host
        self._addresses = addresses
        self._listener = socket.create_server(("", PORT))
        self._sockets: dict[str, socket.socket] = {}  # kept, so that they stay warm
        self._threads = ThreadPoolExecutor(max_workers=256)
        self._missing = 0

    def prepare(self, operation: str, size: int, _calls: int) -> Batch:
        flows, transfers = json.loads(operation)
        sends: list[Callable[[], None]] = []
        receives: list[Callable[[], None]] = []
        for source, target, share, interface in transfers:
            for flow in range(flows if self._host in (source, target) else 0):
                connection = self._connect(
                    min(source, target), max(source, target), interface, flow
                )
                buffer = bytearray(b"x") * round(size * share / flows)
                if source == self._host:
                    sends.append(partial(connection.sendall, buffer))
                else:
                    receives.append(partial(self._receive, connection, buffer))
        run = self._in_turn if size <= FITS_A_SOCKET else self._side_by_side
        return Batch(partial(run, sends + receives), lambda: self._missing)

    def _connect(self, dialler: int, listener: int, interface: str, flow: int) -> socket.socket:
        """A connection serves both directions, as a library's does."""
        name = f"{dialler} {listener} {interface} {flow}".ljust(NAME_BYTES)
        while name not in self._sockets:
            if self._host == dialler:
                connection = socket.create_connection((self._addresses[listener][interface], PORT))
                connection.sendall(name.encode())
                self._sockets[name] = connection
            else:
                connection, _ = self._listener.accept()
                self._sockets[connection.recv(NAME_BYTES, socket.MSG_WAITALL).decode()] = connection
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._sockets[name]

    def _receive(self, connection: socket.socket, buffer: bytearray) -> None:
        if connection.recv_into(buffer, 0, socket.MSG_WAITALL) < len(buffer):
            self._missing += 1

    def _in_turn(self, jobs: list[Callable[[], None]]) -> None:
        for job in jobs:
            job()

    def _side_by_side(self, jobs: list[Callable[[], None]]) -> None:
        for future in [self._threads.submit(job) for job in jobs]:
            future.result()


if __name__ == "__main__":
    obey(Flows(int(os.environ["CONVOKE_RANK"]), json.loads(sys.argv[1])).prepare)
