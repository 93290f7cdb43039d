"""`convoke status --prometheus`, as Prometheus's own checker reads it."""

import subprocess
import sys

from harness import CACHE, main
from watching import StatusTest, start_status, train

PROMTOOL = CACHE / "prometheus/usr/bin/promtool"
RENAME_HOST = r"""import socket; socket.sethostname(b'b"\\\xff')"""


class Prometheus(StatusTest):
    def test_two_jobs_with_awkward_names(self):
        a, b = self.cluster.add_hosts(2)
        b.start([sys.executable, "-c", RENAME_HOST]).check()
        job = train(self.cluster, [a, a, b], CONVOKE_JOB='x"} 1 \\ é')
        job[2].tell(300)
        self.await_status(a, stragglers=[2])
        train(self.cluster, [a], CONVOKE_JOB="other")

        output = start_status(a, "--prometheus").check()
        checked = subprocess.run(
            [PROMTOOL, "check", "metrics"], input=output, text=True, capture_output=True
        )
        self.assertEqual((checked.returncode, checked.stdout + checked.stderr), (0, ""))
        labels = r'job_name="x\\"} 1 \\\\ %C3%A9",job_id="\w+"'
        self.assertRegex(
            output, r"\nconvoke_rank_straggler{" + labels + r',host="b\\"\\\\%FF",rank="2"} 1\n'
        )
        self.assertRegex(output, r'\nconvoke_rail_round_trip_seconds{.*,interface="eth0"} ')
        self.assertRegex(output, r'\nconvoke_job_health{job_name="other",.*,health="healthy"} 1\n')


if __name__ == "__main__":
    main()
