"""Plays a rank of release 1.0.0 as far as its first words, and prints the version that it learns:

    old_rank.py RANK STORE

The real one names that version in its own error or warning.
"""

import os
import socket
import struct
import sys
from pathlib import Path

from harness.process import TIME_LIMIT, wait_until

VERSION = 4
MISMATCH = 5  # CONVOKE_ERROR_MISMATCH
MAGIC = b"CNVKSTOR"
GREETING = MAGIC + struct.pack("<IB", VERSION, 0) + bytes(16)
PROOF = bytes(32)


def text(content):
    return struct.pack("<I", len(content)) + content


def report_version_in(greeting):
    if greeting.startswith(MAGIC):
        print("version", *struct.unpack_from("<I", greeting, len(MAGIC)), flush=True)


def serve(family, address):
    """The store speaks first."""
    listener = socket.create_server(address, family=family)
    print("serving", flush=True)
    while True:
        with listener.accept()[0] as client:
            try:
                client.sendall(GREETING)
                report_version_in(client.recv(len(GREETING + PROOF), socket.MSG_WAITALL))
            except ConnectionError:
                pass


def visit(family, address):
    with socket.socket(family) as server:
        assert wait_until(lambda: server.connect_ex(address) == 0, TIME_LIMIT)
        theirs = server.recv(len(GREETING), socket.MSG_WAITALL)
        server.sendall(GREETING + PROOF)
        report_version_in(theirs)


def put(file, content):
    (draft := file.with_name("draft")).write_bytes(content)
    draft.rename(file)


def take(file):
    assert wait_until(file.exists, TIME_LIMIT)
    return file.read_bytes()


def lead_in(folder):
    """It makes any complaint the meeting's result."""
    meeting = os.urandom(16)
    notice = text(b"convoke notice") + text(meeting) + struct.pack("<II", VERSION, 2) + text(b"")
    put(folder / "convoke.notice", notice)
    complaint = take(folder / f"convoke.{meeting.hex()}.complaint")
    put(folder / f"convoke.{meeting.hex()}.verdict", b"\0" + complaint)
    print(complaint.decode(errors="replace"), flush=True)


def attend_in(folder):
    notice = take(folder / "convoke.notice")
    meeting, version = struct.unpack_from("<16sI", notice, len(text(b"convoke notice")) + 4)
    sentence = f"rank 1 speaks wire version {VERSION}, but rank 0 speaks {version}".encode()
    complaint = struct.pack("<I", MISMATCH) + text(sentence) + struct.pack("<II", 1, 1)
    put(folder / f"convoke.{meeting.hex()}.complaint", complaint)
    assert take(folder / f"convoke.{meeting.hex()}.verdict") == b"\0" + complaint
    print("version", version)


def main():
    leads, (scheme, place) = sys.argv[1] == "0", sys.argv[2].split("://")
    if scheme == "file":
        Path(place).mkdir(exist_ok=True)
        (lead_in if leads else attend_in)(Path(place))
    elif scheme == "local":
        (serve if leads else visit)(socket.AF_UNIX, f"\0convoke-store/{place}")
    else:
        host, port = place.split(":")
        (serve if leads else visit)(socket.AF_INET, (host, int(port)))


if __name__ == "__main__":
    main()
