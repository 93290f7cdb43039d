"""`convoke status`: finding the job, what it shows, and the trace of a stuck job."""

import json
import signal
import sys
import time

from harness import main, program
from harness.process import wait_until
from watching import PATIENCE, StatusTest, start_status, status, train

ON_A_TERMINAL = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)"
AWKWARD_NAME = 'a "b" \\ {c} <d> é'
FOR_GOOD = 1_000_000


class Finding(StatusTest):
    def refusal(self, host, exit_status, *arguments):
        process = start_status(host, *arguments)
        self.assertEqual(process.wait(), exit_status, process.output)
        return process.output

    def test_a_job_is_chosen_by_its_name_or_its_id(self):
        host = self.cluster.add_host()
        self.assertIn("no job of yours runs on this host", self.refusal(host, 1))
        self.assertEqual(start_status(host, "--prometheus").check(), "")
        train(self.cluster, [host] * 2, CONVOKE_JOB=AWKWARD_NAME, CONVOKE_STORE="local://a")
        self.assertEqual(status(host)["job"], AWKWARD_NAME)
        train(self.cluster, [host], CONVOKE_JOB="other")

        listing = self.refusal(host, 2)
        self.assertRegex(listing, r"2 jobs of yours .*\n(  Job .*\n){2}\Z")
        self.assertRegex(listing, r"Job other \(id \w+\): 1 rank on 1 host")
        first = status(host, AWKWARD_NAME)
        self.assertEqual(len(first["ranks"]), 2)
        self.assertEqual(status(host, first["id"])["job"], AWKWARD_NAME)
        self.assertIn("with the name or id 'third'", self.refusal(host, 1, "third"))
        self.assertIn("excludes", self.refusal(host, 2, "--json", "--prometheus"))

    def test_watch_refreshes_until_the_job_ends(self):
        host = self.cluster.add_host()
        job = train(self.cluster, [host] * 2)
        command = [program("convoke_tool"), "status", "--watch"]
        shown = host.start([sys.executable, "-c", ON_A_TERMINAL, *command])
        piped = host.start(command)
        shown.expect(r"(?s)(\x1b\[H\x1b\[2J.*allreduce #.*){2}")
        piped.expect(r"(?s)(\nHost .*){2}")
        for rank in job:
            rank.close()
        self.assertIn("The job has ended.", shown.check())
        self.assertNotIn("\x1b", piped.check())


class Showing(StatusTest):
    def test_a_late_rank_then_a_stuck_one_then_a_stopped_one_then_a_dead_one(self):
        a, b = self.cluster.add_hosts(2)
        trace = self.cluster.folder / "trace.json"
        job = train(self.cluster, [a, a, b, b], CONVOKE_TRACE=trace)
        job[3].tell(300)
        answer = self.await_status(a, health="straggler", stragglers=[3])
        self.check_figures(answer, job)
        self.check_table(start_status(b).check(), job)

        job[1].tell(FOR_GOOD)
        answer = self.await_status(b, health="stuck", waiting_for=[1])
        self.assertRegex(
            answer["verdict"], r"stuck in allreduce #\d+ .*: rank 1 .* has not made the call"
        )
        self.check_trace(trace, answer["ranks"][0]["call"])

        job[1].signal(signal.SIGSTOP)
        for host in a, b:
            answer = self.await_status(host, health="stuck", waiting_for=[1])
            self.assertEqual([rank["state"] == "stopped" for rank in answer["ranks"]], [0, 1, 0, 0])
        job[0].signal(signal.SIGSTOP)
        answer = status(a)
        self.assertIn("ranks on this host are stopped", answer["verdict"])
        self.assertEqual(
            [rank["state"] for rank in answer["ranks"]], ["stopped"] * 2 + ["unknown"] * 2
        )
        job[0].signal(signal.SIGCONT)

        job[1].close()
        answer = self.await_status(b, health="failed")
        self.assertRegex(answer["verdict"], r"rank 1 \(node-0, pid \d+\) has died")
        self.assertEqual(answer["ranks"][1]["state"], "dead")

    def check_figures(self, answer, job):
        ranks = answer["ranks"]
        self.assertEqual([rank["pid"] for rank in ranks], [process.pid for process in job])
        self.assertEqual(min(ranks, key=lambda rank: rank["waiting_share"])["rank"], 3)
        self.assertTrue(0.2 <= answer["lost_share"] <= 1)
        self.assertTrue(all(rank["calls_per_second"] > 0 for rank in ranks))
        rails = [rail for rank in ranks for rail in rank["rails"]]
        self.assertEqual(
            {(rail["transport"], rail["interface"]) for rail in rails},
            {("shm", None), ("tcp", "eth0")},
        )
        for rail in rails:
            self.assertGreater(rail["bits_per_second"], 0)
            self.assertTrue(rail["interface"] is None or rail["round_trip_seconds"] > 0)

    def check_table(self, table, job):
        self.assertRegex(table, rf"\ARank 3 \(node-1, pid {job[3].pid}\) computes slowly, .*\.\n")
        self.assertRegex(
            table, r"\nnode-1 +2 +(after )?allreduce #\d+ +[\d.]+ +\d+% +\d+% +(shm|tcp)"
        )
        self.assertRegex(table, r"tcp eth0 +[\d.]+ .?bit/s +[\d.]+ .s +[\d.]+%\n")

    def check_trace(self, path, stuck_call):
        """Nothing has ended or failed, so only the regular writes can have put these there."""

        def details(name):
            return [
                event["args"] for event in json.loads(path.read_text()) if event["name"] == name
            ]

        last = f"#{int(stuck_call.split()[1][1:]) - 1} "
        self.assertTrue(
            wait_until(
                lambda: (
                    sum(last in d["call"] for d in details("allreduce")) == 4 or time.sleep(0.2)
                ),
                PATIENCE,
            )
        )
        calls = details("allreduce")
        self.assertTrue(all(call["algorithm"] for call in calls))
        self.assertIn([3], [call["waited_for"] for call in calls if call.get("waited_us", 0) > 2e5])
        stalls = [stall for stall in details("stalled") if stall["call"] == stuck_call]
        self.assertIn([1], [stall["waited_for"] for stall in stalls])


if __name__ == "__main__":
    main()
