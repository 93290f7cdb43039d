"""convoke run, with shell scripts as its ranks."""

import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from tool import PATIENCE, TOOL, convoke, finish, start

SHOW_JOB = 'echo "$CONVOKE_RANK,$CONVOKE_SIZE,$CONVOKE_STORE,$CONVOKE_SECRET"'
SHOW_CPUS = "import os; print(*sorted(os.sched_getaffinity(0)))"


def start_script(ranks, script, *flags, **options):
    return start("run", "-n", ranks, *flags, "--", "sh", "-c", script, **options)


def run_script(ranks, script, *flags, **options):
    return finish(start_script(ranks, script, *flags, **options))


def read_pids(launcher, lines):
    return [int(pid) for _ in range(lines) for pid in launcher.stdout.readline().split()]


def read_until(stream, ending):
    """What comes on a pipe, up to that ending or for as long as anything does."""
    seen = b""
    while not seen.endswith(ending) and select.select([stream], [], [], PATIENCE)[0]:
        piece = os.read(stream.fileno(), 1)
        if not piece:
            break
        seen += piece
    return seen


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


def reach_state(pids, states):
    deadline = time.monotonic() + PATIENCE
    while any(state_of(pid) not in states for pid in pids):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return bool(pids)


def job_of(*arguments, **options):
    lines = run_script(*arguments, **options).stdout.splitlines()
    return [list(column) for column in zip(*sorted(s.split(",") for s in lines), strict=True)]


class Environment(unittest.TestCase):
    def test_one_host_gets_a_fresh_store_and_secret(self):
        ranks, sizes, stores, secrets = job_of(3, SHOW_JOB)
        self.assertEqual((ranks, sizes), (["0", "1", "2"], ["3"] * 3))
        self.assertEqual((len(set(stores)), len(set(secrets))), (1, 1))
        self.assertRegex(stores[0], "^local://[0-9a-f]{32}$")
        self.assertRegex(secrets[0], "^[0-9a-f]{32}$")
        _, _, next_stores, next_secrets = job_of(1, SHOW_JOB)
        self.assertNotIn(next_stores[0], stores)
        self.assertNotIn(next_secrets[0], secrets)

    def test_a_given_store_and_secret_are_kept(self):
        job = job_of(1, SHOW_JOB, "--store", "file:///meet", env={"CONVOKE_SECRET": "mine"})
        self.assertEqual(job, [["0"], ["1"], ["file:///meet"], ["mine"]])

    def test_no_invented_secret_hides_a_given_file(self):
        *_, secrets = job_of(1, SHOW_JOB, env={"CONVOKE_SECRET_FILE": "/mine"})
        self.assertEqual(list(secrets), [""])

    def test_each_host_takes_its_share_of_the_ranks_and_invents_no_secret(self):
        job = job_of(2, SHOW_JOB, "--hosts", 3, "--host-index", 2, "--store", "file:///meet")
        self.assertEqual(job, [["4", "5"], ["6"] * 2, ["file:///meet"] * 2, [""] * 2])

    def test_ranks_get_torchrun_s_variables(self):
        show = 'echo "$RANK,$WORLD_SIZE,$LOCAL_RANK,$LOCAL_WORLD_SIZE,$GROUP_RANK"'
        job = job_of(2, show, "--hosts", 3, "--host-index", 2, "--store", "a:1")
        self.assertEqual(job, [["4", "5"], ["6"] * 2, ["0", "1"], ["2"] * 2, ["2"] * 2])

    def test_pytorch_s_store_is_on_the_first_host(self):
        def master(*flags, **env):
            addresses, ports = job_of(2, 'echo "$MASTER_ADDR,$MASTER_PORT"', *flags, env=env)
            (only,) = set(zip(addresses, ports, strict=True))
            return only

        outer, across = {"MASTER_ADDR": "b", "MASTER_PORT": "7"}, ("--hosts=2", "--host-index=1")
        address, port = master(**outer)
        self.assertEqual((address, int(port) > 1024), ("127.0.0.1", True))
        self.assertEqual(master(*across, "--store=a:29500"), ("a", "29501"))
        self.assertEqual(master(*across, CONVOKE_STORE='"[::1]:9"'), ("::1", "10"))
        self.assertEqual(master(*across, "--store=a:29500", **outer), ("b", "7"))
        self.assertEqual(master(*across, "--store=/meet"), ("", ""))

    def test_gloo_is_replaced_only_when_asked(self):
        show = 'echo "$CONVOKE_REPLACE_GLOO"'
        self.assertEqual((job_of(1, show), job_of(1, show, "--replace-gloo")), ([[""]], [["1"]]))

    def test_a_padded_number_is_decimal_and_a_store_needs_no_scheme(self):
        job = job_of("01", SHOW_JOB, "--hosts", "020", "--host-index", "010", "--store", "a:1")
        self.assertEqual(job[:3], [["10"], ["20"], ["a:1"]])

    def test_arguments_reach_the_program_unchanged(self):
        words = ["-n", "--", "", "[a,b]", "two words", "--help"]
        result = convoke("run", "-n", 1, "--", "printf", r"%s\n", *words)
        self.assertEqual(result.stdout.splitlines(), words)

    def test_only_rank_0_reads_stdin(self):
        launcher = start_script(2, 'echo "$CONVOKE_RANK:$(cat)"', stdin=subprocess.PIPE)
        self.assertCountEqual(finish(launcher, "hello").stdout.split(), ["0:hello", "1:"])


class Binding(unittest.TestCase):
    allowed = os.sched_getaffinity(0)

    def masks(self, ranks, *flags, **options):
        result = convoke("run", "-n", ranks, *flags, sys.executable, "-c", SHOW_CPUS, **options)
        return [set(map(int, line.split())) for line in result.stdout.splitlines()]

    def test_ranks_that_fit_get_their_own_cores_unless_told_not_to(self):
        cores = subprocess.check_output(["lscpu", "--parse=CPU,CORE"], text=True).splitlines()
        rows = [line.split(",") for line in cores if not line.startswith("#")]
        one_a_core = {core: int(cpu) for cpu, core in rows if int(cpu) in self.allowed}
        cpus = set(list(one_a_core.values())[-2:])
        confined = {"preexec_fn": lambda: os.sched_setaffinity(0, cpus)}
        self.assertCountEqual(self.masks(len(cpus), **confined), [{cpu} for cpu in cpus])
        self.assertEqual(self.masks(2, "--no-bind", **confined), [cpus] * 2)
        self.assertEqual(self.masks(3, **confined), [cpus] * 3)

    def test_binding_stays_within_the_launchers_mask(self):
        last = {max(self.allowed)}
        self.assertEqual(self.masks(1, preexec_fn=lambda: os.sched_setaffinity(0, last)), [last])


class Output(unittest.TestCase):
    def test_lines_written_in_pieces_are_never_mixed(self):
        program = """if True:
            import os
            digit = os.environ["CONVOKE_RANK"].encode()
            for length in (1, 100, 20000) * 5:
                for fd in (1, 2):
                    for _ in range(10):
                        os.write(fd, digit * length)
                        os.sched_yield()
                    os.write(fd, b"\\n")
        """
        result = convoke("run", "-n", 4, "--", sys.executable, "-c", program)
        expected = [str(rank) * n for rank in range(4) for n in (10, 1000, 200000) * 5]
        self.assertTrue(sorted(result.stdout.splitlines()) == sorted(expected))
        self.assertTrue(sorted(result.stderr.splitlines()) == sorted(expected))

    def test_an_unfinished_line_shows_while_its_rank_runs(self):
        for start_of_line in "10%\r", "\r10%", "Name: ":
            with self.subTest(start_of_line):
                script = 'printf %s "$START" >&2; read name; echo "$name" >&2'
                env = {"START": start_of_line}
                launcher = start_script(1, script, stdin=subprocess.PIPE, env=env)
                seen = read_until(launcher.stderr, start_of_line.encode())
                rest = finish(launcher, "end\n").stderr
                self.assertEqual((seen.decode(), rest), (start_of_line, "end\n"))

    def test_an_open_line_neither_holds_back_nor_joins_the_lines_of_others(self):
        script = """
            if [ "$CONVOKE_RANK" = 1 ]; then read go <link; echo other >&2; exit; fi
            printf 'loading: '; read go; echo >link; read go; echo done
        """
        with tempfile.TemporaryDirectory() as folder:
            os.mkfifo(f"{folder}/link")
            streams = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT}
            launcher = start_script(2, script, cwd=folder, **streams)
            seen = read_until(launcher.stdout, b"loading: ")
            print(file=launcher.stdin, flush=True)
            seen += read_until(launcher.stdout, b"other\n")
            rest = finish(launcher, "\n").stdout
        self.assertEqual(seen.decode() + rest, "loading: \nother\nloading: done\n")

    def test_a_line_that_a_full_buffer_cut_is_kept_whole(self):
        program = """if True:
            import os, time
            if os.environ["CONVOKE_RANK"] == "0":
                os.write(1, b"x" * 4090 + b"\\nfirst")
                time.sleep(3)
                os.write(1, b" half\\n")
            else:
                time.sleep(0.5)
                print("other")
        """
        result = convoke("run", "-n", 2, "--", sys.executable, "-c", program)
        self.assertCountEqual(result.stdout.splitlines(), ["x" * 4090, "first half", "other"])

    def test_a_last_line_without_a_newline_gets_one(self):
        self.assertEqual(run_script(2, "printf end").stdout, "end\nend\n")

    def test_the_job_ends_when_its_reader_goes(self):
        launcher = start_script(2, "exec yes")
        launcher.stdout.close()
        self.assertEqual(launcher.wait(PATIENCE), 128 + signal.SIGPIPE)
        launcher.stderr.close()

    def test_signals_get_through_while_nobody_reads(self):
        launcher = start_script(1, "echo $$ >&2; exec yes")
        rank = int(launcher.stderr.readline())
        launcher.terminate()
        self.assertTrue(reach_state([rank], "Z"))
        self.assertEqual(finish(launcher).returncode, 128 + signal.SIGTERM)


class Failure(unittest.TestCase):
    def test_the_first_failure_ends_the_job_and_gives_its_status(self):
        script = '[ "$CONVOKE_RANK" = 1 ] && { echo oops >&2; exit 7; }; exec sleep 1000'
        result = run_script(3, script)
        self.assertEqual(result.returncode, 7)
        self.assertRegex(result.stderr, r"^oops\nconvoke: rank 1 \(pid \d+\) exited with status 7")

    def test_the_others_have_time_to_say_what_they_saw(self):
        with tempfile.TemporaryDirectory() as folder:
            os.mkfifo(f"{folder}/link")
            script = """
                if [ "$CONVOKE_RANK" = 0 ]; then exec 3>link; kill -KILL $$; fi
                cat link; sleep 0.1; echo lost my peer; exit 1
            """
            result = run_script(2, script, cwd=folder)
        self.assertEqual((result.returncode, result.stdout), (137, "lost my peer\n"))
        self.assertRegex(result.stderr, r"rank 0 \(pid \d+\) was killed by signal 9")

    def test_a_rank_that_ignores_sigterm_is_killed(self):
        script = '[ "$CONVOKE_RANK" = 0 ] && exit 3; exec sleep 1000'
        result = run_script(
            2, script, preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN)
        )
        self.assertEqual(result.returncode, 3)
        self.assertIn("killing the ranks", result.stderr)

    def test_keep_going_lets_the_others_finish(self):
        script = '[ "$CONVOKE_RANK" = 0 ] && exit 3; sleep 2.5; echo finished'
        result = run_script(3, script, "--keep-going")
        self.assertEqual((result.returncode, result.stdout), (3, "finished\n" * 2))

    def test_statuses_survive_an_inherited_ignore_of_sigchld(self):
        result = run_script(
            1, "exit 5", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        )
        self.assertEqual(result.returncode, 5)


class Signals(unittest.TestCase):
    def test_signals_are_forwarded(self):
        program = """if True:
            import signal, sys
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            print("ready", flush=True)
            print(signal.sigwait([int(sys.argv[1])]).name)
        """
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            launcher = start("run", "-n", 2, "--", sys.executable, "-c", program, int(number))
            self.assertEqual([launcher.stdout.readline() for _ in range(2)], ["ready\n"] * 2)
            launcher.send_signal(number)
            result = finish(launcher)
            self.assertEqual((result.returncode, result.stdout), (0, f"{number.name}\n" * 2))

    def test_a_signal_during_start_up_ends_it_unless_it_is_ignored(self):
        def start_with_pending(number, handler):
            def prepare():
                signal.pthread_sigmask(signal.SIG_BLOCK, [number])
                signal.signal(number, handler)
                os.kill(os.getpid(), number)

            return run_script(5, "echo started", preexec_fn=prepare)

        result = start_with_pending(signal.SIGTERM, signal.SIG_DFL)
        self.assertEqual((result.returncode, result.stdout), (128 + signal.SIGTERM, ""))
        self.assertIn("0 of 5 ranks started", result.stderr)
        result = start_with_pending(signal.SIGHUP, signal.SIG_IGN)
        self.assertEqual((result.returncode, result.stdout), (0, "started\n" * 5))

    def test_a_second_interrupt_kills(self):
        launcher = start_script(1, "trap '' INT; echo $$; exec sleep 1000")
        read_pids(launcher, 1)
        deadline = time.monotonic() + PATIENCE
        while launcher.poll() is None and time.monotonic() < deadline:
            launcher.send_signal(signal.SIGINT)
            time.sleep(0.2)
        self.assertEqual(finish(launcher).returncode, 128 + signal.SIGINT)

    def test_the_job_stops_and_continues_as_one(self):
        launcher = start_script(2, "echo $$; exec sleep 1000")
        pids = [launcher.pid, *read_pids(launcher, 2)]
        launcher.send_signal(signal.SIGTSTP)
        self.assertTrue(reach_state(pids, "T"))
        launcher.send_signal(signal.SIGCONT)
        self.assertTrue(reach_state(pids, "RS"))
        launcher.terminate()
        self.assertEqual(finish(launcher).returncode, 128 + signal.SIGTERM)

    def test_nothing_outlives_a_killed_launcher(self):
        launcher = start_script(2, "sleep 1000 & echo $$ $!; wait")
        pids = read_pids(launcher, 2)
        launcher.kill()
        finish(launcher)
        self.assertTrue(reach_state(pids, "Z"))

    def test_nothing_outlives_a_finished_job(self):
        result = run_script(2, "sleep 1000 & echo $!")
        self.assertEqual(result.returncode, 0)
        self.assertTrue(reach_state(result.stdout.split(), "Z"))


class BadInput(unittest.TestCase):
    def test_a_program_that_cannot_run_is_named_once(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "plain").touch()
            Path(folder, "local-program").touch(0o755)
            for program, status, hint in (
                ("./absent", 127, "No such file"),
                ("./plain", 126, "Permission denied"),
                ("local-program", 127, "write ./local-program"),
            ):
                result = convoke("run", "-n", 3, "--", program, cwd=folder)
                self.assertEqual(result.returncode, status)
                self.assertRegex(result.stderr, f"^convoke: cannot run '{program}': .*{hint}.*\n$")

    def test_too_many_ranks_are_refused_before_any_starts(self):
        few_files = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
        for arguments, cause in (
            ("run -n 1000000000 -- echo", "from 1 to 65536"),
            ("run -n 2 --hosts 1000000000 --host-index 0 --store /meet -- echo", "1 to 65536"),
            ("run -n 2 --hosts 40000 --host-index 0 --store /meet -- echo", "at most 65536"),
            ("run -n 40 -- echo", "ulimit -n"),
            ("bench -n 65537", "from 1 to 65536"),
            ("probe -n 65537", "from 1 to 65536"),
            ("bench -n 100", "ulimit -n"),
        ):
            with self.subTest(arguments):
                result = convoke(*arguments.split(), **few_files)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(cause, result.stderr)

    def test_bad_options_are_explained(self):
        for arguments, cause in (
            ("run -- true", "--ranks is required"),
            ("run -n 0 -- true", "--ranks"),
            ("run -n 2", "name a program"),
            ("run -n 2 --hosts 2 --host-index 0 -- true", "add --store"),
            ("run -n 2 --store a -- true", "tcp://host:port"),
            ("run -n 2 --hosts 2 --store file:///meet -- true", "needs --host-index"),
            ("run -n 2 --hosts 2 --host-index 2 --store file:///meet -- true", "from 0 to 1"),
            ("walk", "walk"),
            ("", "Examples:"),
        ):
            with self.subTest(arguments):
                result = convoke(*arguments.split())
                self.assertEqual(result.returncode, 2)
                self.assertIn(cause, result.stderr)


class ReplaceNccl(unittest.TestCase):
    """A copy of the command looks for the drop-in, for which an empty file stands."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def install(self, prefix, *libraries):
        (self.folder / prefix / "bin").mkdir(parents=True)
        self.tool = shutil.copy(TOOL, self.folder / prefix / "bin")
        files = [self.folder / prefix / folder / "libnccl.so.2" for folder in libraries]
        for age, file in enumerate(files):
            file.parent.mkdir(parents=True)
            file.touch()
            os.utime(file, (0, 1000 - age))
        return [str(file) for file in files]

    def preload(self, *flags, **variables):
        # The address sanitizer otherwise refuses to start behind a preloaded library.
        variables["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        script = 'printf %s "$LD_PRELOAD"'
        return run_script(1, script, *flags, program=self.tool, env=variables)

    def test_it_is_found_in_every_kind_of_tree(self):
        trees = {
            "built": ["bindings/nccl"],
            "installed": ["lib/convoke/nccl"],
            "venv": ["lib/python3.12/site-packages/convoke/lib/nccl"],
            "debian": ["lib/python3.11/dist-packages/convoke/lib/nccl"],
            "fedora": ["lib64/python3.13/site-packages/convoke/lib/nccl"],
            "target": ["convoke/lib/nccl"],
            "shared": [f"lib/python3.{n}/site-packages/convoke/lib/nccl" for n in (11, 10, 12)],
        }
        for name, libraries in trees.items():
            newest, *_ = self.install(name, *libraries)
            self.assertEqual(self.preload("--replace-nccl").stdout.strip(), newest)
        self.assertEqual(self.preload().stdout.strip(), "")

    def test_it_follows_the_users_preloads_but_comes_before_another_nccl(self):
        (ours,) = self.install("prefix", "lib/convoke/nccl")
        other = self.folder / "libnccl.so.2"
        for given, expected in {
            "libm.so.6 libdl.so.2": f"libm.so.6:libdl.so.2:{ours}",
            f"libm.so.6:{other}": f"libm.so.6:{ours}:{other}",
        }.items():
            result = self.preload("--replace-nccl", LD_PRELOAD=given)
            self.assertEqual(result.stdout.strip(), expected)

    def test_no_rank_starts_without_it(self):
        for tree, reason in {
            ("bare",): "not at .*bare/lib/convoke/nccl/libnccl.so.2 .*CONVOKE_WITH_NCCL",
            ("two words", "lib/convoke/nccl"): "two words.* has a space",
        }.items():
            self.install(*tree)
            result = self.preload("--replace-nccl")
            self.assertEqual((result.returncode, result.stdout), (1, ""))
            self.assertRegex(result.stderr, reason)


if __name__ == "__main__":
    unittest.main()
