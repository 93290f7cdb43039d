"""Strangers and neighbours under the real mpirun and torchrun. `./dev test --all` installs them."""

import shutil

from harness import CACHE, main, program
from members import ADA, TCP_STORE, UsersTest

# The last rank publishes its variables, and starts only when the test has removed them again.
LATE_RANK = """
if [ "$OMPI_COMM_WORLD_RANK" = 1 ]; then
  env > "$1.draft"; chmod 644 "$1.draft"; mv "$1.draft" "$1"
  while [ -e "$1" ]; do sleep 0.01; done
fi
exec "$0" 1
"""


class Mpirun(UsersTest):
    def setUp(self):
        super().setUp()
        self.published = self.home(ADA) / "variables"

    def command(self, *options):
        mpirun = "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", *options
        return [*mpirun, "sh", "-c", LATE_RANK, self.member, str(self.published)]

    def late_ranks_variables(self):
        self.await_that(self.published.exists)
        lines = self.published.read_text().splitlines()
        return dict(line.split("=", 1) for line in lines if line.startswith(("OMPI", "PMIX")))

    def test_another_user_on_the_same_host(self):
        job = self.start_as(ADA, self.a, self.command("-n", "2"), {})
        env = self.late_ranks_variables()
        self.await_that(lambda: "job-" in self.a.shell("ss -Hlx"))
        socket = self.a.shell("ss -Hlx | grep -o 'job-[0-9a-f]*'").strip()
        stranger = self.eve(self.a, env | {"CONVOKE_STORE": f"local://{socket}"})
        self.assert_refused(stranger, "MISMATCH")
        self.published.unlink()
        self.assert_sum([job], 2, ranks=2)

    def test_a_stranger_on_a_third_host(self):
        shell = self.folder / "remote-shell"
        shell.write_text(f'#!/bin/sh\nshift\nexec nsenter -t {self.b.pid} -n -m -u sh -c "$*"\n')
        shell.chmod(0o755)
        hosts = "--mca", "plm_rsh_agent", str(shell), "-H", "node-0,node-1"
        env = {"CONVOKE_STORE": TCP_STORE}
        job = self.a.start(
            self.command(*hosts, "-x", "CONVOKE_STORE"), env | {"TMPDIR": self.folder}
        )
        self.assert_refused(self.eve(self.c, self.late_ranks_variables() | env), "MISMATCH")
        self.published.unlink()
        self.assert_sum([job], 2, ranks=2)


class Torchrun(UsersTest):
    def test_two_on_adjacent_ports(self):
        torchrun = shutil.which(CACHE / "python/torch/bin/torchrun") or "torchrun"
        streams = "--redirects=1", "--tee=1"  # Debian 12's fails to parse its own defaults

        def start(port, node):
            meeting = "--nnodes=2", f"--node_rank={node}", "--master_addr=node-0"
            options = *streams, *meeting, f"--master_port={port}", "--no_python"
            command = [str(torchrun), *options, program("member"), str(port)]
            return [self.a, self.b][node].start(command, {"TMPDIR": self.folder})

        upper = start(29501, 0)
        self.await_that(lambda: ":29501 " in self.a.shell("ss -Hltn"))
        self.assert_sum([start(29500, 0), start(29500, 1)], 2 * 29500)
        self.assert_sum([upper, start(29501, 1)], 2 * 29501)


if __name__ == "__main__":
    main(several_users=True)
