"""Runs the manual's recipe for each framework on Gloo, and again with only the variable set."""

import os
import random
import re
import signal
import sys
from pathlib import Path

from harness import CACHE, SOAK, ClusterTest, Job, main, program

import convoke.torch

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "frameworks"
RECIPES = dict(
    re.findall(
        r"^\| \[(.*)\]\(.*frameworks/.*\) \| `(.*)` \|",
        (ROOT / "docs/pytorch.md").read_text(),
        re.M,
    )
)
SERVING = "convoke info: Convoke is serving in Gloo's place"
LIGHTHOUSE_PORT = 29510


class FrameworkTest(ClusterTest):
    def environment(self, replaces):
        folder = self.cluster.folder
        self.trace = folder / "trace.json"
        programs = Path(sys.executable).parent, Path(program("convoke_tool")).parent
        usual = {
            "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{EXAMPLES}",
            "PYTHONDONTWRITEBYTECODE": 1,
            "HOME": folder,
            "XDG_CACHE_HOME": CACHE.parent,
            "TORCH_EXTENSIONS_DIR": folder,
            "CCACHE_DIR": folder / "ccache",  # PyTorch compiles DeepSpeed's extension through it
            "HF_HUB_CACHE": CACHE / "models",
            "HF_HUB_OFFLINE": 1,  # these hosts reach no network
            "RAY_USAGE_STATS_ENABLED": 0,
            "OMP_NUM_THREADS": 1,
        }
        # These three only watch: Gloo itself could not start with such a transport.
        witnesses = {"CONVOKE_LOG": "info", "CONVOKE_TRACE": self.trace}
        witnesses["GLOO_DEVICE_TRANSPORT"] = "none"
        return usual | ({"CONVOKE_REPLACE_GLOO": 1} | witnesses if replaces else {})

    def result_in(self, output):
        return float(re.search(r"result: ([\d.]+)", output)[1])

    def assert_convoke_carried(self, output, elements):
        self.assertIn(SERVING, output)
        counts = re.findall(r'"call":"[^"]*?(\d+) elements', self.trace.read_text())
        self.assertGreaterEqual(sum(map(int, counts)), elements)


class Recipes(FrameworkTest):
    def compare(self, framework, elements):
        """`elements` is the least that the program's collectives hold."""
        (host,) = self.cluster.add_hosts(1)
        command = ["sh", "-c", f"cd {EXAMPLES} && {RECIPES[framework]}"]
        on_gloo = host.start(command, self.environment(replaces=False)).check(limit=900)
        self.assertNotIn("convoke", on_gloo.replace(str(CACHE), ""))
        on_convoke = host.start(command, self.environment(replaces=True)).check(limit=900)
        self.assertAlmostEqual(self.result_in(on_convoke) / self.result_in(on_gloo), 1, places=4)
        self.assert_convoke_carried(on_convoke, elements)
        print(f"{framework}: {self.result_in(on_gloo)} on Gloo, {self.result_in(on_convoke)}")


class EveryRun(Recipes):
    def test_trainer(self):
        self.compare("Hugging Face's Trainer", 3 * 81_000_000)

    def test_convoke_run_starts_a_pytorch_program(self):
        a, b = self.cluster.add_hosts(2)
        env, example = (
            self.environment(replaces=False),
            ["--", "python", EXAMPLES.parent / "ddp.py"],
        )
        self.assertIn(
            "loss on 2 ranks: 0.0",
            a.start(["convoke", "run", "-n2", *map(str, example)], env).check(),
        )
        options = ["convoke", "run", "-n1", "--hosts=2", f"--store={a.endpoint(29500)}"]
        job = Job(
            host.start([*options, f"--host-index={index}", *map(str, example)], env)
            for index, host in enumerate([a, b])
        )
        self.assertIn("loss on 2 ranks: 0.0", job.check()[0])


class Torchft(FrameworkTest):
    def start_lighthouse(self, host, replicas):
        options = f"--min_replicas={replicas}", f"--bind=[::]:{LIGHTHOUSE_PORT}"
        timing = "--join_timeout_ms=100", "--quorum_tick_ms=5", "--heartbeat_timeout_ms=1000"
        lighthouse = Path(sys.executable).with_name("torchft_lighthouse")
        host.start([sys.executable, str(lighthouse), *options, *timing]).expect("istening")
        self.lighthouse = f"http://{host.endpoint(LIGHTHOUSE_PORT)}"

    def test_it_gives_gloo_s_numbers(self):
        outputs = []
        hosts = self.cluster.add_hosts(2)
        self.start_lighthouse(hosts[0], replicas=2)
        for replaces in False, True:
            env = self.environment(replaces) | {"TORCHFT_LIGHTHOUSE": self.lighthouse}
            command = ["sh", "-c", f"cd {EXAMPLES} && {RECIPES['torchft']}"]
            job = Job(host.start(command, env | {"REPLICA": n}) for n, host in enumerate(hosts))
            outputs += job.check()
        self.assertEqual(len(set(map(self.result_in, outputs))), 1, outputs)
        self.assert_convoke_carried(outputs[-1], 20 * 1000)

    def test_replicas_end_alike_though_workers_are_killed(self):
        kills, chance = (20 if SOAK else 2), random.Random(3)
        hosts = self.cluster.add_hosts(3)
        self.start_lighthouse(hosts[0], replicas=2)
        last_step = self.cluster.folder / "last step"

        def start(number):
            env = self.environment(replaces=number == 2) | {"TORCHFT_LIGHTHOUSE": self.lighthouse}
            script = Path(__file__).with_name("torchft_worker.py")
            return hosts[number].start(
                [sys.executable, *map(str, (script, number, last_step))], env
            )

        workers = Job(map(start, range(3)))
        workers.expect("with 3 replicas")
        for _ in range(kills):
            victim = chance.randrange(3)
            workers[victim].signal(signal.SIGKILL)
            workers[victim].wait()
            workers[victim] = start(victim)
            workers[victim].expect("with 3 replicas")
        steps = re.findall(r"step (\d+) with", workers[victim].output)
        last_step.with_suffix(".new").write_text(str(int(steps[-1]) + 50))
        last_step.with_suffix(".new").rename(last_step)
        weights = {re.search(r"weights: (\w+)", output)[1] for output in workers.check()}
        self.assertEqual(len(weights), 1)
        print(f"{kills} kills, {last_step.read_text()} steps")


if SOAK:

    class Soak(Recipes):
        def test_accelerate(self):
            self.compare("accelerate", 8 * 1000)

        def test_lightning(self):
            self.compare("Lightning", 8 * 1000)

        def test_deepspeed(self):
            self.compare("DeepSpeed ZeRO", 8 * 1000)

        def test_ray_train(self):
            self.compare("Ray Train", 12 * 1000)

        def test_ray_collective(self):
            self.compare("ray.util.collective", 100_000)


if __name__ == "__main__":
    convoke.torch.build()
    main()
