"""A program that was compiled against NCCL's own header, on the drop-in."""

import os
import re
import signal
import subprocess
from pathlib import Path

from harness import ClusterTest, Job, main, program


def exports_of(library):
    command = ["nm", "-D", "--defined-only", "--format=just-symbols", library]
    return set(subprocess.check_output(command, text=True).split())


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

    def test_a_rank_of_another_host_joins_by_grow(self):
        a, b = self.cluster.add_hosts(2)
        self.launch("grow", [a, a, b]).check()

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

    def test_nccls_variables_become_settings(self):
        self.start(self.cluster.add_host(), "settings").check()

    def test_a_wrong_interface_is_traced_to_nccls_variable(self):
        a, b = self.cluster.add_hosts(2)
        for rank in self.launch("meet", [a, a, b], NCCL_SOCKET_IFNAME="^eth,lo"):
            rank.expect(r"matches no interface.* comes from NCCL_SOCKET_IFNAME=\^eth,lo")

    def test_ranks_meet_on_nccls_interface(self):
        a, b = self.cluster.add_hosts(2)
        self.launch("meet", [a, a, b], NCCL_SOCKET_IFNAME="=eth0").check()

    def meet_with_keys(self, keys, **env):
        hosts, ids = self.cluster.add_hosts(3), self.cluster.folder / "ids"
        return Job(
            self.start(hosts[rank], "meet", ids, rank, 32 * key, **env)
            for rank, key in enumerate(keys)
        )

    def test_ranks_with_one_key_meet(self):
        self.meet_with_keys("aaa").check()

    def test_a_rank_with_another_key_is_kept_out(self):
        job = self.meet_with_keys("aba", CONVOKE_AUTHENTICATION="off")
        job[1].expect("last error: .*secret")

    def test_it_exports_what_nccl_does(self):
        package = Path(os.environ["NCCL_PACKAGE"])
        header = (package / "include/nccl.h").read_text()
        declared = set(re.findall(r"^[a-z][\w *]*\b(p?nccl\w+)\(", header, re.MULTILINE))
        self.assertLessEqual({"ncclAllReduce", "pncclGetLastError", "ncclCommGrow"}, declared)
        exported = exports_of(program("convoke_nccl"))
        self.assertEqual(declared - exported, set())
        self.assertEqual(exported, exports_of(package / "lib/libnccl.so.2"))


class DeviceMemory(Runs, ClusterTest):
    memory = "device"

    def environment(self):
        # The leak checker can misread the thread-locals of a library that was loaded late.
        driver = Path(program("simulated_cuda")).parent
        return {"LD_LIBRARY_PATH": driver, "LSAN_OPTIONS": "intercept_tls_get_addr=0"}


if __name__ == "__main__":
    main()
