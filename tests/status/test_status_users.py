"""Only a job's own user sees it."""

import re
import shutil
import tempfile
from pathlib import Path

from harness import ClusterTest, main, program

ADA, EVE = 1001, 1002
WIRE = Path(__file__).parents[2] / "lib/base/wire.hpp"
WIRE_VERSION = re.findall(r"kWireVersion = (\d+)", WIRE.read_text())[0]


class Users(ClusterTest):
    def setUp(self):
        tempfile.tempdir = "/tmp"  # TMPDIR and the build may be closed to other users
        super().setUp()
        self.host, self.folder = self.cluster.add_host(), self.cluster.folder
        self.folder.chmod(0o755)
        copies = {"trainer": "trainer", "convoke_tool": "convoke", "convoke": "libconvoke.so.1"}
        for target, name in copies.items():
            shutil.copy(program(target), self.folder / name)

    def start_as(self, user, *command, **env):
        become = f"--reuid={user}", f"--regid={user}", "--clear-groups", "--pdeathsig=KILL"
        command = ["setpriv", *become, "env", f"--chdir={self.folder}", *command]
        return self.host.start(command, {"LD_LIBRARY_PATH": self.folder, **env})

    def test_another_user_gets_nothing_even_without_authentication(self):
        env = {"CONVOKE_JOB": "adas", "CONVOKE_AUTHENTICATION": "off"}
        job = self.start_as(
            ADA, "./convoke", "run", "-n", "2", "--", "./trainer", "allreduce", "4", "10", **env
        )
        job.expect(r"(training\n){2}")
        self.assertIn("Job adas", self.start_as(ADA, "./convoke", "status").check())
        for arguments in (), ("adas",):
            refused = self.start_as(EVE, "./convoke", "status", *arguments, **env)
            self.assertEqual(refused.wait(), 1)
            self.assertRegex(refused.output, r"\Aconvoke: no job of yours .*\n\Z")
        self.assertEqual(self.start_as(EVE, "./convoke", "status", "--prometheus").check(), "")

        # The rank itself must refuse, too. This is the greeting that Ada's command sends.
        for user, outcome in (ADA, "a report\n"), (EVE, "a refusal\n"):
            visit = self.start_as(user, "python3", "-c", VISIT, WIRE_VERSION, PATH="/usr/bin")
            self.assertEqual(visit.check(), outcome)


VISIT = r"""
import re, socket, struct, sys
pattern = r"@(convoke-status-(\w+)-\w+-(\w+)-\S+)"
name, job, rank = re.search(pattern, open("/proc/net/unix").read()).groups()
visitor = socket.socket(socket.AF_UNIX)
visitor.connect("\0" + name)
greeting = struct.pack("<8sIBQiB", b"CNVKSTOR", int(sys.argv[1]), 0, int(job, 16), int(rank, 16), 1)
visitor.sendall(greeting.ljust(61, b"\0") + struct.pack("<Iq", 8, 10**9))
is_welcome = visitor.recv(61, socket.MSG_WAITALL)[12] == 0
try:
    has_report = b"adas" in visitor.recv(100, socket.MSG_WAITALL)
except ConnectionResetError:
    has_report = False
print({(True, True): "a report", (False, False): "a refusal"}[is_welcome, has_report])
"""

if __name__ == "__main__":
    main()
