"""Starts member.c, whose sum shows who took part."""

import re
import shutil
import tempfile
from pathlib import Path

from harness import ClusterTest, Job, program
from harness.process import TIME_LIMIT, wait_until

TCP_STORE = "tcp://node-0:29500"
STRANGERS_VALUE = 1000  # a real rank's is 1
BRIEFLY = {"CONVOKE_TIMEOUT": "2s"}  # for a stranger that waits in vain
ADA, EVE = 1001, 1002


def place(rank, size=2, store=TCP_STORE):
    return {"CONVOKE_RANK": rank, "CONVOKE_SIZE": size, "CONVOKE_STORE": store}


def slurm_task(job, rank, size=2):
    """What srun sets, as far as Convoke reads it."""
    step = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": 0, "SLURM_STEP_NODELIST": "node-[0-1]"}
    return {**step, "SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": size}


class MemberTest(ClusterTest):
    """Has three hosts. The job's ranks are on the first two."""

    def setUp(self):
        super().setUp()
        self.a, self.b, self.c = self.cluster.add_hosts(3)
        self.folder = self.cluster.folder

    def start(self, host, env, value=1, *mode):
        return host.start([program("member"), str(value), *mode], env)

    def await_that(self, condition):
        self.assertTrue(wait_until(condition, TIME_LIMIT))

    def await_store(self, host):
        self.await_that(lambda: ":29500 " in host.shell("ss -Hltn"))

    def assert_sum(self, processes, total, ranks=None):
        sums = re.findall(r"sum (\d+)", "\n".join(Job(processes).check()))
        self.assertEqual(sums, [str(total)] * (ranks or len(processes)))

    def assert_refused(self, process, *parts):
        self.assertEqual(process.wait(), 1, process.report())
        self.assertNotRegex(process.output, r"sum \d")
        for part in parts:
            self.assertIn(str(part), process.output)


class UsersTest(MemberTest):
    """Runs ranks as ADA and EVE, who each have a home that all hosts see."""

    def setUp(self):
        tempfile.tempdir = "/tmp"  # TMPDIR and the build may be closed to other users
        super().setUp()
        self.folder.chmod(0o755)
        self.member = shutil.copy(program("member"), self.folder)
        shutil.copy(program("convoke"), self.folder / "libconvoke.so.1")
        for user in ADA, EVE:
            self.home(user).mkdir()
            self.home(user).chmod(0o755)
            shutil.chown(self.home(user), user, user)

    def home(self, user) -> Path:
        return self.folder / f"home-{user}"

    def start_as(self, user, host, command, env):
        become = f"--reuid={user}", f"--regid={user}", "--clear-groups", "--pdeathsig=KILL"
        home = {"HOME": self.home(user), "TMPDIR": self.home(user), "XDG_CONFIG_HOME": ""}
        command = ["setpriv", *become, "env", f"--chdir={self.folder}", *command]
        return host.start(command, {**home, "LD_LIBRARY_PATH": self.folder, **env})

    def ada(self, host, env):
        return self.start_as(ADA, host, [self.member, "1"], env)

    def eve(self, host, env):
        return self.start_as(EVE, host, [self.member, str(STRANGERS_VALUE)], env)
