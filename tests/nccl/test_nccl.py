"""A program that was compiled against NCCL's own header, on the drop-in."""

import os
import re
import signal
import subprocess
from pathlib import Path

from harness import ClusterTest, Job, main, program


class Runs:
    def start(self, host, *arguments, **env):
        command = [program("nccl_program"), self.memory, *map(str, arguments)]
        return host.start(command, {**self.environment(), **env})

    def launch(self, mode, placement, **env):
        ids = self.cluster.folder / "ids"
        return Job(self.start(host, mode, ids, rank, **env) for rank, host in enumerate(placement))

    def test_one_thread_drives_every_rank(self):
        self.start(self.cluster.add_host(), "thread").check()

    def test_a_process_for_each_rank(self):
        a, b = self.cluster.add_hosts(2)
        self.launch("process", [a, a, b]).check()

    def test_survivors_name_a_killed_rank_and_shrink(self):
        job = self.launch("survive", [self.cluster.add_host()] * 3)
        job.expect("running")
        job[1].signal(signal.SIGKILL)
        Job([job[0], job[2]]).check()


class HostMemory(Runs, ClusterTest):
    memory = "host"

    def environment(self):
        return {}

    def test_an_id_passes_a_dead_end_and_a_firewall_by_ipv6(self):
        a, b = self.cluster.add_hosts(2, ipv4=False, ipv6=True)
        for host in a, b:
            host.shell("ip link add docker0 up type bridge; ip addr add 172.17.0.1/16 dev docker0")
        b.nft("""table inet wall { chain input { type filter hook input priority 0;
                 iifname eth0 tcp flags == syn tcp dport != 50000-50007 drop; }; }""")
        self.launch("process", [a, a, b], CONVOKE_PORTS="50000-50007").check()

    def test_an_id_whose_maker_has_gone(self):
        host, ids = self.cluster.add_host(), self.cluster.folder / "ids"
        self.start(host, "leave", ids, 2).check()
        late = self.start(host, "process", ids, 0, NCCL_DEBUG="warn")
        late.expect(r"convoke: .*process that made .*id.*127.0.0.1:\d+ \(connection refused\)")

    def test_every_function_of_the_header_is_exported(self):
        header = Path(os.environ["NCCL_HEADER"]).read_text()
        declared = set(re.findall(r"^[a-z][\w *]*\b(p?nccl\w+)\(", header, re.MULTILINE))
        self.assertLessEqual({"ncclAllReduce", "pncclGetLastError", "ncclResetDebugInit"}, declared)
        listing = subprocess.check_output(["nm", "-D", "--defined-only", program("convoke_nccl")])
        exported = {line.split()[-1] for line in listing.decode().splitlines()}
        self.assertEqual(declared - exported, set())
        self.assertEqual([name for name in exported if not re.match("p?nccl", name)], [])


class DeviceMemory(Runs, ClusterTest):
    memory = "device"

    def environment(self):
        # The leak checker can misread the thread-locals of a library that was loaded late.
        driver = Path(program("simulated_cuda")).parent
        return {"LD_LIBRARY_PATH": driver, "LSAN_OPTIONS": "intercept_tls_get_addr=0"}


if __name__ == "__main__":
    main()
