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
        incoming = {}
        for source, target, share, interface in transfers:
            for flow in range(flows):
                name = f"{source} {target} {interface} {flow}".ljust(NAME_BYTES)
                length = round(size * share / flows)
                if source == self._host:
                    connection = self._dial(name, self._addresses[target][interface])
                    sends.append(partial(connection.sendall, b"x" * length))
                elif target == self._host:
                    incoming[name] = bytearray(b"-") * length
        for name, buffer in incoming.items():
            receives.append(partial(self._receive, self._accept(name), buffer))
        run = self._in_turn if size <= FITS_A_SOCKET else self._side_by_side
        return Batch(partial(run, sends + receives), lambda: self._missing)

    def _dial(self, name: str, address: str) -> socket.socket:
        if name not in self._sockets:
            self._sockets[name] = socket.create_connection((address, PORT))
            self._sockets[name].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets[name].sendall(name.encode())
        return self._sockets[name]

    def _accept(self, name: str) -> socket.socket:
        while name not in self._sockets:
            connection, _ = self._listener.accept()
            self._sockets[connection.recv(NAME_BYTES, socket.MSG_WAITALL).decode()] = connection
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
