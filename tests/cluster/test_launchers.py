"""Real launchers start a C program, on one host and on two. `./dev test --all` installs them."""

import os
import shutil

from harness import CACHE, ClusterTest, Job, main, program
from harness.process import TIME_LIMIT, wait_until
from reports import read_hellos

STORE = "tcp://node-0:29500"
LEFTOVERS = {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "localhost", "MASTER_PORT": 29500}


class LauncherTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.hosts = self.cluster.add_hosts(2)

    def assert_local_job(self, launcher, size):
        hellos = read_hellos([launcher.check()], size)
        self.assertFalse(any(hello.outside_listeners for hello in hellos))

    def write(self, name, text):
        path = self.cluster.folder / name
        path.write_text(text)
        path.chmod(0o755)
        return str(path)


class MpiTests:
    def remote_shell(self):
        """Stands in for ssh, from the first host to the second."""
        enter = f"nsenter --target={self.b.pid} --net --mount --uts"
        return self.write("enter", f'#!/bin/sh\nshift\nexec {enter} sh -c "$*"\n')

    def test_one_host(self):
        self.assert_local_job(self.mpirun("-n", "3"), 3)

    def test_variables_left_by_an_image_or_an_operator_are_overruled(self):
        for size in 1, 3, 8:
            with self.subTest(size=size):
                stale = {**LEFTOVERS, "WORLD_SIZE": size}
                self.assert_local_job(self.mpirun("-n", "3", env=stale), 3)

    def test_a_script_inside_numbers_its_own_ranks(self):
        script = """for i in 0 1; do
                      RANK=$((2 * ${PMI_RANK:-$OMPI_COMM_WORLD_RANK} + i)) WORLD_SIZE=4 "$0" &
                    done; wait"""
        launcher = self.mpirun("-n", "2", "sh", "-c", script, env={"CONVOKE_STORE": STORE})
        read_hellos([launcher.check()], 4)

    def test_convoke_run_inside(self):
        inner = program("convoke_tool"), "run", "-n", "3", "--"
        self.assert_local_job(self.mpirun("-n", "1", *inner), 3)

    def test_two_hosts(self):
        read_hellos(
            [self.mpirun(*self.two_hosts(), *self.export("CONVOKE_STORE", STORE)).check()], 4
        )

    def test_two_jobs_in_one_store_stay_apart(self):
        """One job lacks its first two ranks, and the other its last two."""
        script = '[ $((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} / 2)) != "$0" ] || "$1" || true'
        settings = *self.export("CONVOKE_STORE", STORE), *self.export("CONVOKE_TIMEOUT", "3s")
        halves = [self.mpirun(*self.two_hosts(), *settings, "sh", "-c", script, n) for n in "01"]
        for half in halves:
            half.wait()
            self.assertIn("never arrived", half.output)

    def test_two_hosts_without_a_store(self):
        launcher = self.mpirun(*self.two_hosts())
        self.assertNotEqual(launcher.wait(), 0)
        self.assertIn("set CONVOKE_STORE", launcher.output)


class OpenMpi(MpiTests, LauncherTest):
    def mpirun(self, *options, env=None):
        command = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", *options]
        env = {"TMPDIR": self.cluster.folder, **(env or {})}
        return self.a.start([*command, program("hello")], env)

    def two_hosts(self):
        return "--mca", "plm_rsh_agent", self.remote_shell(), "-H", "node-0:2,node-1:2"

    def export(self, name, value):
        return "-x", f"{name}={value}"


class Mpich(MpiTests, LauncherTest):
    def mpirun(self, *options, env=None):
        return self.a.start(["mpiexec.mpich", *options, program("hello")], env)

    def test_a_pmi_port_gives_the_rank_but_no_size(self):
        launcher = self.mpirun("-pmi-port", "-n", "3")
        self.assertNotEqual(launcher.wait(), 0)
        self.assertIn("set CONVOKE_SIZE", launcher.output)
        self.assert_local_job(self.mpirun("-pmi-port", "-n", "3", env={"CONVOKE_SIZE": 3}), 3)

    def two_hosts(self):
        shell = "-launcher", "rsh", "-launcher-exec", self.remote_shell()
        return *shell, "-hosts", "node-0:2,node-1:2"

    def export(self, name, value):
        return "-genv", name, value


class Torchrun(LauncherTest):
    def torchrun(self, host, *arguments):
        torchrun = shutil.which(CACHE / "python/torch/bin/torchrun") or "torchrun"
        options = "--nproc_per_node=2", "--monitor_interval=0.1"
        streams = "--redirects=1", "--tee=1"  # Debian 12's fails to parse its own defaults
        command = [str(torchrun), *options, *streams, *arguments]
        return host.start(command, {"TMPDIR": self.cluster.folder})

    def on_both_hosts(self, *arguments):
        meeting = "--nnodes=2", "--master_addr=node-0", "--master_port=29400"
        return Job(
            self.torchrun(host, *meeting, f"--node_rank={index}", *arguments)
            for index, host in enumerate(self.hosts)
        )

    def test_one_host_with_a_restart(self):
        """At the first try, rank 1 fails while rank 0 waits for it in start-up."""
        script = """if [ "$TORCHELASTIC_RESTART_COUNT$RANK" = 01 ]; then
                      until ss -Hlx | grep -q convoke; do sleep 0.01; done; echo failing; exit 1
                    fi
                    exec "$0" """
        command = "--no_python", "sh", "-c", script, program("hello")
        launcher = self.torchrun(self.a, "--standalone", "--max_restarts=1", *command)
        self.assert_local_job(launcher, 2)
        self.assertIn("failing\n", launcher.output)

    def test_inside_mpiexec_and_around_it(self):
        torchrun = shutil.which(CACHE / "python/torch/bin/torchrun") or "torchrun"
        one_worker = str(torchrun), "--standalone", "--redirects=1", "--tee=1", "--no_python"
        mpiexec = "mpiexec.mpich", "-n", "2"
        env = {"TMPDIR": self.cluster.folder}
        self.assert_local_job(self.a.start([*one_worker, *mpiexec, program("hello")], env), 2)
        output = self.a.start([*mpiexec, *one_worker, program("hello")], env).check()
        self.assertEqual(output.count("rank 0 of 1:"), 2)

    def test_two_hosts_without_python(self):
        read_hellos(self.on_both_hosts("--no_python", program("hello")).check(), 4)

    def test_two_hosts_with_a_script_and_a_restart(self):
        """At the first try, the last rank fails while the others wait for it."""
        script = f"""
import os, sys
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and os.environ["RANK"] == "3":
    sys.exit("failing")
os.execv({program("hello")!r}, ["hello"])
"""
        meeting = "--nnodes=2", "--rdzv_backend=c10d", "--rdzv_endpoint=node-0:29400"
        arguments = *meeting, "--max_restarts=1", self.write("train.py", script)
        outputs = Job(self.torchrun(host, *arguments) for host in self.hosts).check()
        read_hellos(outputs, 4)
        self.assertIn("failing\n", "".join(outputs))


SLURM_CONF = """
ClusterName=test
SlurmctldHost=node-0
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
MailProg=/bin/true
PluginDir={plugins}
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,bf_interval=1
NodeName=node-[0-1] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm(LauncherTest):
    """Its programs are only unpacked, and all its files are in the cluster's folder."""

    def setUp(self):
        super().setUp()
        self.root = CACHE / "slurm" / "usr"
        plugins = next(self.root.glob("lib/*/slurm-wlm"), None)
        self.assertIsNotNone(plugins, f"there is no Slurm in {self.root}: run ./dev test --all")
        conf = SLURM_CONF.format(plugins=plugins, folder=self.cluster.folder)
        self.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        self.env = {
            "SLURM_CONF": self.write("slurm.conf", conf),
            "LD_LIBRARY_PATH": plugins,
            "PATH": f"{self.root}/bin:{os.environ['PATH']}",
        }
        self.start_daemon(self.a, "slurmctld").expect("Running as primary controller")
        for host in self.hosts:
            self.start_daemon(host, "slurmd", "-d", str(self.daemon("slurmstepd")))
        idle = ["sinfo", "--noheader", "--responding", "--states=idle", "--format=%D"]
        self.assertTrue(wait_until(lambda: self.client(*idle).check() == "2\n", TIME_LIMIT))

    def daemon(self, name):
        return next(self.root.glob(f"sbin/{name}*"))

    def start_daemon(self, host, name, *options):
        """Whatever it starts ends with its PID namespace."""
        contained = ["unshare", "--pid", "--kill-child", "--mount-proc"]
        return host.start([*contained, str(self.daemon(name)), "-D", *options], self.env)

    def client(self, *command):
        return self.a.start(command, self.env)

    def test_one_node(self):
        for mpi in "none", "pmi2":
            with self.subTest(mpi=mpi):
                launcher = self.client("srun", f"--mpi={mpi}", "-N1", "-n3", program("hello"))
                self.assert_local_job(launcher, 3)

    def test_two_nodes(self):
        read_hellos([self.client("srun", "-N2", "-n5", program("hello")).check()], 5)

    def test_task_0_need_not_be_on_the_first_node(self):
        hello = program("hello")
        parts = "-N1", "-w", "node-1", "-n2", hello, ":", "-N1", "-w", "node-0", "-n2", hello
        host_file = self.write("hosts", "node-1\nnode-0\nnode-1\nnode-0\n")
        for name, command in {
            "heterogeneous job": ("srun", *parts),
            "heterogeneous step": ("salloc", "-N2", "-n8", "srun", *parts),
            "arbitrary": (f"SLURM_HOSTFILE={host_file}", "srun", "-m", "arbitrary", "-n4", hello),
        }.items():
            with self.subTest(name):
                read_hellos([self.client("env", "CONVOKE_TIMEOUT=60", *command).check()], 4)

    def test_variables_left_by_an_image(self):
        stale = [f"{name}={value}" for name, value in LEFTOVERS.items()]
        srun = "srun", "-N2", "-n3", "env", *stale
        read_hellos([self.client(*srun, program("hello")).check()], 3)
        launcher = self.client(*srun, "WORLD_SIZE=8", program("hello"))
        self.assertNotEqual(launcher.wait(), 0)
        self.assertRegex(launcher.output, "Slurm gives .*, but .* WORLD_SIZE=8")

    def test_mpi_launchers_start_their_daemons_as_a_step(self):
        allocation = "env", f"CONVOKE_STORE={STORE}", "salloc", "-N2", "-n8"
        open_mpi = "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-N", "2"
        for launcher in open_mpi, ("mpiexec.mpich", "-n", "4", "-ppn", "2"):
            with self.subTest(launcher[0]):
                read_hellos([self.client(*allocation, *launcher, program("hello")).check()], 4)

    def test_a_lone_task_says_what_it_waits_for(self):
        """As in `srun --pty bash`, where only task 0 runs what is typed."""
        script = '[ "$SLURM_PROCID" != 0 ] || exec "$0"'
        launcher = self.client("srun", "-N1", "-n3", "sh", "-c", script, program("hello"))
        launcher.expect(r"for rank 1, rank 2\. The size comes from Slurm", limit=60)

    def test_an_allocation_is_not_a_job_until_a_launcher_runs_in_it(self):
        allocation = "salloc", "-N2", "-n4"
        read_hellos([self.client(*allocation, program("hello")).check()], 1)
        inner = "srun", "-N1", "-n1", "mpiexec.mpich", "-launcher", "fork", "-hosts", "localhost"
        self.assert_local_job(self.client(*allocation, *inner, "-n", "3", program("hello")), 3)


if __name__ == "__main__":
    main()
