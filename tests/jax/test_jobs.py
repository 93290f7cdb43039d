"""JAX jobs of four devices, in real processes."""

import os
import re
import signal
import sys
from pathlib import Path

from harness import ClusterTest, Job, main

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
INHERITED = "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "XDG_CACHE_HOME"


class Jobs(ClusterTest):
    def launch(self, arguments, placement, **env):
        env |= {name: os.environ[name] for name in INHERITED if name in os.environ}
        # No store is served there: the processes must meet through JAX's.
        env["CONVOKE_STORE"] = "file:///nonexistent/store"
        return self.cluster.launch([sys.executable, *map(str, arguments)], placement, env)

    def run_scenarios(self, scenarios, placement, **env):
        coordinator = placement[0].endpoint(29400)
        return self.launch([HERE / "process.py", coordinator, *scenarios], placement, **env)

    def test_four_processes_on_two_hosts_until_one_is_killed(self):
        a, b = self.cluster.add_hosts(2)
        a.set_names("")  # Gloo cannot start on a host that does not know its own name
        job = self.run_scenarios(["initialize", "every_check", "train_until_failure"], [a, a, b, b])
        job.expect("training", limit=900)
        job[2].signal(signal.SIGKILL)
        Job([job[0], job[1], job[3]]).expect(r"raised: .*Convoke: .* is JAX process 2, device 4096")

    def test_two_devices_a_process(self):
        scenarios = ["initialize", "every_check", "leave_with_work_queued"]
        self.run_scenarios(scenarios, [self.cluster.add_host()] * 2).check(limit=900)

    def test_caches_and_then_a_mismatch(self):
        placement = self.cluster.add_hosts(2)
        cache = {
            "JAX_COMPILATION_CACHE_DIR": self.cluster.folder / "cache",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        }
        first = self.run_scenarios(["on_gloo", "initialize", "on_convoke"], placement, **cache)
        self.assertIn("cache hits: 0", first.check()[0])

        second = self.run_scenarios(["initialize", "on_convoke", "mismatch"], placement, **cache)
        outputs = second.check()
        self.assertIn("cache hits: 1", outputs[0])
        for output in outputs:
            self.assertRegex(output, r"raised: .*Convoke: (?=.*\b10\b)(?=.*\b11\b)")

    def test_ctrl_c_while_a_process_is_absent(self):
        placement = [self.cluster.add_host()] * 2
        for scenarios in ["interrupt_initialize"], ["initialize", "interrupt_a_result"]:
            self.assertIn("interrupted", self.run_scenarios(scenarios, placement).check()[1])

    def test_an_unchanged_program_gives_gloo_s_numbers(self):
        hosts = self.cluster.add_hosts(3)
        program = [sys.executable, str(EXAMPLES / "frameworks" / "jax_shard_map.py")]
        trace = self.cluster.folder / "trace.json"
        shared = {name: os.environ[name] for name in INHERITED if name in os.environ}
        shared |= {"MASTER_ADDR": hosts[0].name, "MASTER_PORT": 29400, "WORLD_SIZE": 3}
        shared |= {"CONVOKE_LOG": "info", "CONVOKE_TRACE": trace}
        results = []
        for replaces in 0, 1:
            env = shared | {"CONVOKE_REPLACE_GLOO": replaces}
            job = Job(host.start(program, env | {"RANK": n}) for n, host in enumerate(hosts))
            for output in job.check():
                self.assertEqual(output.count("Convoke is serving"), replaces)
                results.append(float(re.search(r"result: (\S+)", output)[1]))
            self.assertEqual(trace.exists(), bool(replaces))
        self.assertAlmostEqual(min(results), max(results), places=4)
        self.assertGreaterEqual(trace.read_text().count('"name":"allreduce"'), 3 * 10)

    def test_the_variable_and_the_call_go_together(self):
        placement = [self.cluster.add_host()] * 2
        for scenarios in ["initialize", "on_convoke"], ["on_gloo", "initialize", "on_convoke"]:
            self.run_scenarios(scenarios, placement, CONVOKE_REPLACE_GLOO=1).check()

    def test_the_example(self):
        example = EXAMPLES / "jax_regression.py"
        outputs = self.launch([example], [self.cluster.add_host()] * 2).check()
        self.assertRegex(outputs[0], r"weights \[ ?1\. +-2\. +3\. ?\]; sent [1-9]")


if __name__ == "__main__":
    main()
