"""What a capture on the hosts' bridge shows of a job."""

import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

from harness import Job, main
from members import MemberTest, place

MARKER = b"a marker for the job's eyes only"
STORE_PORT = 29500

# From RFC 8446.
HANDSHAKE, APPLICATION_DATA = 22, 23
CLIENT_HELLO, SERVER_HELLO = 1, 2
PRE_SHARED_KEY, SUPPORTED_VERSIONS, KEY_SHARE = 41, 43, 51
TLS_1_3 = b"\x03\x04"


class Connection(NamedTuple):
    port: int
    sent: bytes
    answered: bytes


class Reader:
    def __init__(self, content):
        self.rest = content

    def take(self, count):
        assert count <= len(self.rest), "the stream ends inside a field"
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self, size):
        return int.from_bytes(self.take(size), "big")

    def vector(self, length_size):
        return self.take(self.number(length_size))


def records(stream):
    """Each record's type and body. It fails unless the whole stream is TLS."""
    reader, found = Reader(stream), []
    while reader.rest:
        kind, version = reader.number(1), reader.number(2)
        assert version in (0x0301, 0x0303), f"this is no TLS: {stream!r}"
        found.append((kind, reader.vector(2)))
    return found


def hello_extensions(record, kind):
    reader = Reader(record)
    assert reader.number(1) == kind
    reader.take(3 + 2 + 32)  # the length, the old version and the random number
    reader.vector(1)  # the session
    if kind == CLIENT_HELLO:
        reader.vector(2), reader.vector(1)  # the ciphers and the compressions
    else:
        reader.take(3)
    reader, found = Reader(reader.vector(2)), {}
    while reader.rest:
        extension = reader.number(2)
        found[extension] = reader.vector(2)
    return found


def is_tls(connection):
    try:
        return bool(records(connection.sent) and records(connection.answered))
    except AssertionError:
        return False


class Wire(MemberTest):
    def capture(self, env):
        """The connections between hosts of a job that lives long enough for heartbeats."""
        script = str(Path(__file__).with_name("capture.py"))
        tap = self.cluster.network.switch.start([sys.executable, script, "port1", "port2", "port3"])
        tap.expect("capturing")
        job = Job([self.start(self.a, place(0, 4) | env, 1, "hold")])
        for rank, host in enumerate([self.a, self.b, self.c], 1):
            job.append(self.start(host, place(rank, 4) | env, 1, "hold"))
        job.expect("sum")
        time.sleep(1.2)
        for rank in job:
            rank.tell("")
        self.assert_sum(job, 4)
        tap.tell("")
        found = [
            Connection(each["port"], bytes.fromhex(each["sent"]), bytes.fromhex(each["answered"]))
            for each in json.loads(tap.check().splitlines()[-1])
        ]
        return [connection for connection in found if connection.answered]

    def assert_is_tls_1_3_with_forward_secrecy(self, connection):
        sent, answered = records(connection.sent), records(connection.answered)
        for (first_kind, _), *rest in sent, answered:
            self.assertEqual(first_kind, HANDSHAKE)
            self.assertLessEqual({kind for kind, _ in rest}, {APPLICATION_DATA})
        offer = hello_extensions(sent[0][1], CLIENT_HELLO)
        choice = hello_extensions(answered[0][1], SERVER_HELLO)
        self.assertEqual(offer[SUPPORTED_VERSIONS], b"\x02" + TLS_1_3)
        self.assertEqual(choice[SUPPORTED_VERSIONS], TLS_1_3)
        self.assertLessEqual({KEY_SHARE, PRE_SHARED_KEY}, set(choice))

    def assert_hidden(self, connections, *texts):
        for connection in connections:
            for text in texts:
                self.assertNotIn(text, connection.sent + connection.answered)

    def test_every_stream_is_encrypted(self):
        for env in (
            {},
            {"CONVOKE_SECRET": "open-sesame", "CONVOKE_JOB": "night-run"},
            {"CONVOKE_AUTHENTICATION": "off"},
            {"CONVOKE_ENCRYPTION": "always"},
            {"CONVOKE_STORE": self.folder / "store"},
        ):
            with self.subTest(env=env):
                connections = self.capture(env)
                self.assertGreaterEqual(len(connections), 6)
                ports = {connection.port for connection in connections}
                self.assertEqual(STORE_PORT in ports, "CONVOKE_STORE" not in env)
                self.assert_hidden(connections, MARKER, b"node-", b"open-sesame", b"night-run")
                for connection in connections:
                    self.assert_is_tls_1_3_with_forward_secrecy(connection)

    def test_without_encryption_only_the_payload_shows(self):
        connections = self.capture({"CONVOKE_ENCRYPTION": "off"})
        self.assertTrue(any(MARKER in each.sent + each.answered for each in connections))
        self.assert_hidden(connections, b"node-")
        to_store = [connection for connection in connections if connection.port == STORE_PORT]
        control = [each for each in connections if each.port != STORE_PORT and is_tls(each)]
        self.assertGreaterEqual(min(len(to_store), len(control)), 2)
        for connection in to_store + control:
            self.assert_is_tls_1_3_with_forward_secrecy(connection)


if __name__ == "__main__":
    main()
