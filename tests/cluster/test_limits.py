"""Jobs under the limits of an ordinary account."""

import json
import sys

from harness import ClusterTest, main, program

# Root is exempt from the limit on descriptors in flight, but not inside a user namespace.
UNPRIVILEGED = ["unshare", "--user", "--map-root-user"]

# Sends descriptors that nobody receives. They are too few to hold up any other test.
HOG = """
import socket, sys
sender, receiver = socket.socketpair()
socket.send_fds(sender, [b"x"], [0] * 100)
print("in flight", flush=True)
sys.stdin.read()
"""


def limited(*limits):
    return [*UNPRIVILEGED, "prlimit", *(f"--{limit}" for limit in limits)]


class Limits(ClusterTest):
    def setUp(self):
        super().setUp()
        self.host = self.cluster.add_host()

    def bench(self, limits, ranks, operation, size):
        """It checks its results. With shm alone, no pair can fall back unnoticed."""
        options = f"-c {operation} -n {ranks} -b {size} -e {size} --iterations 1".split()
        command = [*limited(*limits), program("convoke_tool"), "bench", *options]
        self.host.start(command, {"CONVOKE_TRANSPORTS": "shm"}).check()

    def collectives(self, wrappers, env=None):
        """Runs a rank under each wrapper, and returns the bytes that each sent over shm and TCP."""
        placement = [self.host] * len(wrappers)
        ranks = [
            self.cluster.start_rank(
                [*wrapper, program("collectives"), "quick"], placement, rank, env
            )
            for rank, wrapper in enumerate(wrappers)
        ]
        reports = [rank.expect(r"\Apassed: shm (\d+), tcp (\d+)\n\Z") for rank in ranks]
        return [(int(report[1]), int(report[2])) for report in reports]

    def test_128_ranks_with_1024_descriptors(self):
        for operation in ("allreduce", "alltoall"):
            self.bench(["nofile=1024:1024"], 128, operation, "1M")

    def test_another_program_keeps_the_users_descriptors_in_flight(self):
        self.host.start([*UNPRIVILEGED, sys.executable, "-c", HOG]).expect("in flight")
        sent = self.collectives([limited("nofile=64:64")] * 2, {"CONVOKE_PEER_TIMEOUT": "4s"})
        self.assertEqual([(shm, tcp > 0) for shm, tcp in sent], [(0, True)] * 2)

    def test_address_space_grows_with_the_peers_in_use(self):
        for operation in ("allreduce", "alltoall"):
            self.bench([f"as={1 << 30}"], 64, operation, "4M")

    def test_a_thread_that_cannot_start_names_the_limits(self):
        command = [*limited(f"as={1 << 30}", f"stack={1 << 30}"), program("hello")]
        placement = [self.host] * 2
        job = self.cluster.launch(
            command, placement, {"CONVOKE_STORE": self.cluster.folder / "store"}
        )
        job.append(self.cluster.start_rank(command, placement, 0))  # a TCP store takes a thread too
        self.assertEqual(job.wait(), [1, 1, 1], job.report())
        job.expect("cannot start a thread.*ulimit -v")

    def test_a_limit_on_files_sizes_leaves_tcp(self):
        sent = self.collectives([limited("fsize=1024000")] * 3)
        self.assertEqual([(shm, tcp > 0) for shm, tcp in sent], [(0, True)] * 3)

    def test_without_tcp_the_error_names_the_limit(self):
        command = [*limited("fsize=1024000"), program("hello")]
        job = self.cluster.launch(command, [self.host] * 2, {"CONVOKE_TRANSPORTS": "shm"})
        self.assertEqual(job.wait(), [1, 1], job.report())
        job.expect("`ulimit -f` is too low")

    def test_a_trace_that_reaches_the_limit_stays_readable(self):
        trace = self.cluster.folder / "trace.json"
        command = [*limited("fsize=600"), program("hello")]
        job = self.cluster.launch(command, [self.host] * 2, {"CONVOKE_TRACE": trace})
        self.assertIn("later events are lost", "".join(job.check()))
        self.assertEqual(json.loads(trace.read_text())[0]["name"], "process_name")

    def test_a_file_store_that_reaches_the_limit_gives_an_error(self):
        # The limit would also cut the output short, if that went straight to a file.
        command = ["sh", "-c", '"$@" 2>&1 | cat', "sh", *limited("fsize=0"), program("hello")]
        env = {"CONVOKE_STORE": f"file://{self.cluster.folder}/store"}
        self.cluster.launch(command, [self.host] * 2, env)[0].expect("File too large")


if __name__ == "__main__":
    main()
