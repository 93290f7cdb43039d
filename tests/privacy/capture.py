"""Records the TCP streams that cross a test network's bridge. It runs on the switch:

    capture.py PORT...

After a line on stdin it prints, as JSON, what each end of each connection has sent.
"""

import json
import select
import socket
import struct
import sys
from collections import defaultdict

ETH_P_ALL, SOL_PACKET, PACKET_STATISTICS = 3, 263, 6
SYN, ACK = 0x02, 0x10


def listen(port):
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
    tap.bind((port, ETH_P_ALL))
    return tap


class Streams:
    def __init__(self):
        self.starts = {}  # the first sequence number of each direction
        self.dialled = []
        self.bytes = defaultdict(bytearray)

    def add(self, frame):
        if frame[12:14] != b"\x08\x00" or frame[23] != socket.IPPROTO_TCP:
            return
        packet = frame[14 : 14 + int.from_bytes(frame[16:18], "big")]
        segment = packet[4 * (packet[0] & 15) :]
        source, target, sequence, _, words, flags = struct.unpack_from("!HHIIBB", segment)
        way = (socket.inet_ntoa(packet[12:16]), source), (socket.inet_ntoa(packet[16:20]), target)
        if flags & SYN:
            if not flags & ACK and way not in self.dialled:
                self.dialled.append(way)
            self.starts[way] = sequence + 1
        elif payload := segment[4 * (words >> 4) :]:
            offset = (sequence - self.starts[way]) % 2**32
            stream = self.bytes[way]
            stream.extend(bytes(max(offset - len(stream), 0)))
            stream[offset : offset + len(payload)] = payload

    def report(self):
        return [
            {"port": to[1], "sent": self.bytes[at, to].hex(), "answered": self.bytes[to, at].hex()}
            for at, to in self.dialled
        ]


def main():
    taps = [listen(port) for port in sys.argv[1:]]
    frames = []
    print("capturing", flush=True)
    while ready := set(select.select([*taps, sys.stdin], [], [])[0]) - {sys.stdin}:
        for tap in ready:
            frame, (_, _, direction, *_) = tap.recvfrom(1 << 17)
            if (
                direction != socket.PACKET_OUTGOING
            ):  # so each direction comes from one tap, in order
                frames.append(frame)
    for tap in taps:
        _, dropped = struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert dropped == 0, f"the capture lost {dropped} frames"
    streams = Streams()
    for frame in frames:
        streams.add(frame)
    print(json.dumps(streams.report()))


if __name__ == "__main__":
    main()
