"""convoke bench. No test here depends on how fast anything is."""

import json
import os
import pty
import socket
import unittest

from tool import TOOL, convoke, finish, report, start

COLLECTIVES = """allreduce reduce scan broadcast reduce_scatter reduce_scatterv allgather allgatherv
    gather gatherv scatter scatterv alltoall alltoallv barrier""".split()  # noqa: SIM905
SANITIZED = bool(os.environ.get("SANITIZERS"))
ORDERED = ["sum", "prod", "min", "max"]
BITWISE = ["band", "bor", "bxor"]
OPERATORS = {
    "bool": ORDERED + BITWISE,
    **{f"{u}int{n}": [*ORDERED, "avg", *BITWISE] for u in ("", "u") for n in (8, 16, 32, 64)},
    **{f"float{kind}": [*ORDERED, "avg"] for kind in ("8_e4m3", "8_e5m2", 16, 32, 64)},
    "bfloat16": [*ORDERED, "avg"],
    **{f"complex{n}": ["sum", "prod", "avg"] for n in (64, 128)},
}


def bench(arguments, **options):
    return convoke("bench", "--iterations", 1, *arguments.split(), **options)


class Results(unittest.TestCase):
    def test_every_collective_is_right(self):
        for name in COLLECTIVES:
            with self.subTest(name):
                result = report(bench(f"-n 3 -c {name} -r 1 -b 8 -e 200K -f 150 --json"))
                self.assertEqual((result["collective"], result["wrong"]), (name, 0))
                self.assertEqual(len(result["results"]), 1 if name == "barrier" else 3)

    def test_every_type_and_operator_is_right(self):
        # At 7 ranks the narrow types cannot hold every rank's share, and averages are rounded.
        for index, (dtype, operators) in enumerate(OPERATORS.items()):
            # A sanitizer makes each start slow, so there a type gets one operator.
            for op in [operators[index % len(operators)]] if SANITIZED else operators:
                ranks = 7 if op == "avg" else 3
                with self.subTest(dtype=dtype, op=op):
                    result = report(bench(f"-n {ranks} -d {dtype} -o {op} -b 20K -e 20K --json"))
                    self.assertEqual(
                        (result["type"], result["op"], result["wrong"]), (dtype, op, 0)
                    )

    def test_wrong_elements_are_counted_and_fail_the_run(self):
        faulty = {"program": os.environ["FAULTY_TOOL"], "env": {"SPOIL": "1"}}
        result = bench("-n 2 -b 8 -e 8K -f 1024 --json", **faulty)
        self.assertEqual(result.returncode, 1)
        self.assertEqual(json.loads(result.stdout)["wrong"], 4)
        self.assertIn("Wrong elements    : 2 FAILED", bench("-n 2 -e 8", **faulty).stdout)


class Reports(unittest.TestCase):
    def test_the_table_has_the_columns_of_nccl_tests(self):
        lines = bench("-n 2 -b 1k -e 1MiB -f 32").stdout.splitlines()
        columns = "# size count type redop root" + " time algbw busbw #wrong" * 2
        self.assertIn(columns.split(), [line.split() for line in lines])
        rows = [line.split() for line in lines if not line.startswith("#")]
        self.assertEqual(
            [row[:5] + row[8::4] for row in rows],
            [[str(n), str(n // 4), "float32", "sum", "-1", "0", "0"] for n in (1024, 32768, 2**20)],
        )

    def test_bandwidths_follow_from_the_time(self):
        for name, count, factor in (("allreduce", 1024, 1.5), ("allgather", 256, 0.75)):
            result = report(convoke(*f"bench -n 4 -c {name} -b 4K -e 4K --json".split()))
            self.assertEqual((result["format_version"], result["ranks"]), (1, 4))
            (row,) = result["results"]
            self.assertEqual((row["bytes"], row["count"]), (4096, count))
            timing = row["in_place"]
            self.assertAlmostEqual(timing["algbw_gb_per_s"], 4096 / timing["time_us"] / 1000)
            self.assertAlmostEqual(timing["busbw_gb_per_s"], timing["algbw_gb_per_s"] * factor)

    def test_the_transport_is_reported(self):
        for transport in ("shm", "tcp"):
            result = report(bench("-n 2 -e 8 --json", env={"CONVOKE_TRANSPORTS": transport}))
            self.assertEqual(result["transports"], [transport])

    def test_progress_shows_only_on_a_terminal(self):
        self.assertEqual(bench("-n 2 -e 16").stderr, "")
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.assertEqual(bench("-n 2 -e 16", stderr=terminal).returncode, 0)
        os.close(terminal)
        self.assertIn(b"timing size 1 of 2", os.read(screen, 4096))


class Launching(unittest.TestCase):
    def test_with_no_launcher_it_is_a_group_of_one(self):
        self.assertEqual(report(bench("-e 8 --json"))["ranks"], 1)

    def test_two_launchers_form_one_job(self):
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            store = f"tcp://127.0.0.1:{placeholder.getsockname()[1]}"
        job = f"run -n 2 --hosts 2 --store {store} --no-bind --host-index".split()
        program = ["--", TOOL, "bench", "-e", 64, "--iterations", 1, "--json"]
        second = start(*job, 1, *program)
        first = convoke(*job, 0, *program)
        self.assertEqual(finish(second).returncode, 0)
        self.assertEqual((report(first)["ranks"], report(first)["wrong"]), (4, 0))


class BadInput(unittest.TestCase):
    def test_bad_options_are_explained_once(self):
        for arguments, cause in (
            ("-b 12Q", "12Q"),
            ("-e 99999999999T", "99999999999T"),
            ("-b 2K -e 1K", "above -e"),
            ("-b 1.5", "'1.5'"),
            ("-f 1", "-f must be above 1"),
            ("--seconds 0", "--seconds must"),
            ("-c sort", "sort"),
            ("-d float128", "float128"),
            ("-c reduce -r 2", "ranks are 0 to 1"),
            ("-d float32 -o bxor", "bxor"),
        ):
            with self.subTest(arguments):
                result = bench(f"-n 2 {arguments}")
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertEqual(result.stderr.count(cause), 1, result.stderr)

    def test_names_sizes_and_times_may_be_spelt_in_other_ways(self):
        results = report(bench("-n 1 -c All_Reduce -b 1.5KiB -e 1.5k --seconds 1ms --json"))[
            "results"
        ]
        self.assertEqual([row["bytes"] for row in results], [1536])

    def test_a_bad_setting_is_named(self):
        result = bench("-n 2", env={"CONVOKE_TIMEOUT": "soon"})
        self.assertEqual(result.returncode, 2)
        self.assertIn("CONVOKE_TIMEOUT", result.stderr)

    def test_a_report_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "w") as full:
            result = bench("-e 8", stdout=full)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write to stdout", result.stderr)


if __name__ == "__main__":
    unittest.main()
