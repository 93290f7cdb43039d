"""Forwards a test's own connections, and damages them when its stdin names a fault.

Each argument is PORT=ADDRESS:PORT, where to listen and where to forward. Control links carry
little, so only a direction that has carried ENOUGH is damaged, once, in the next bytes that come.
"""

import asyncio
import contextlib
import sys
from functools import partial

ENOUGH = 12_000
FAULTS = {
    "flip": lambda data, at: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :],
    "repeat": lambda data, at: data[:at] + data[at - 1 :],
    "drop": lambda data, at: data[:at] + data[at + 1 :],
    "replay": lambda data, at: data + data,
}
ordered = []


async def forward(reader, writer):
    carried, is_damaged = 0, False
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            if ordered and carried >= ENOUGH and not is_damaged:
                data, is_damaged = ordered[0](data, len(data) // 2), True
            carried += len(data)
            writer.write(data)
            await writer.drain()
        writer.write_eof()


async def join(target, reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        far_reader, far_writer = await asyncio.open_connection(*target.split(":"))
        with contextlib.closing(far_writer):
            await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer))


async def main():
    for route in sys.argv[1:]:
        port, target = route.split("=")
        await asyncio.start_server(partial(join, target), "0.0.0.0", port)
    print("listening", flush=True)
    while fault := (await asyncio.to_thread(sys.stdin.readline)).strip():
        ordered.append(FAULTS[fault])
        print("ready", flush=True)


asyncio.run(main())
