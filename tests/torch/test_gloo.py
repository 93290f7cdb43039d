"""What programs that ask for Gloo rely on, under CONVOKE_REPLACE_GLOO."""

import json
import os
import subprocess
import sys
import unittest
from datetime import timedelta
from unittest import mock

# The real Gloo could not start with this transport.
os.environ.update(CONVOKE_REPLACE_GLOO="1", GLOO_DEVICE_TRANSPORT="none")

import forking  # noqa: E402
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from groups import GroupTest, on_ranks, since  # noqa: E402
from torch.distributed import rpc  # noqa: E402
from torch.nn.parallel import DistributedDataParallel  # noqa: E402
from torch.testing._internal.distributed import fake_pg  # noqa: E402, F401 (registers "fake")

import convoke.torch  # noqa: E402

BRIEFLY = timedelta(milliseconds=200)
ALONE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.new_group()
print(type(dist.group.WORLD._get_backend(torch.device("cpu"))).__name__)
"""


def cpu_backend(group=None):
    return (group or dist.group.WORLD)._get_backend(torch.device("cpu"))


class Asking(GroupTest):
    def check_served(self, group=None):
        dist.all_reduce(tensor := torch.ones(3), group=group)
        self.same(tensor, torch.full((3,), float(self.size)))
        self.assertTrue(convoke.torch.agree(True, group))

    @on_ranks(2, backend="gloo")
    def test_by_name(self):
        self.check_served()
        self.assertEqual((dist.get_backend(), dist.group.WORLD.name()), ("gloo", "gloo"))
        self.assertIsInstance(cpu_backend(), dist.ProcessGroupGloo)
        self.assertNotIsInstance(cpu_backend(), convoke.torch.ProcessGroupConvoke)
        self.assertNotIsInstance(
            cpu_backend(dist.new_group(backend="convoke")), dist.ProcessGroupGloo
        )

    @on_ranks(2, backend=None)
    def test_by_default(self):
        self.check_served()

    @on_ranks(2, backend="cpu:gloo,cuda:fake")
    def test_beside_another_backend(self):
        self.check_served()

    @on_ranks(2, backend="gloo")
    def test_by_its_class(self):
        options = dist.ProcessGroupGloo._Options()
        options._timeout, options._threads = timedelta(seconds=77), 4
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        for number, last in enumerate([options, options._timeout]):
            store = dist.FileStore(str(self.folder / f"direct {number}"))
            backend = torch._C._distributed_c10d.ProcessGroupGloo(store, self.rank, 2, last)
            backend.allreduce([tensor := torch.ones(1)]).wait()
            self.assertEqual((tensor, backend.options._timeout), (2, options._timeout))
            self.assertTrue(convoke.torch.agree(True, backend))

    def test_by_rpc(self):
        def body(rank, folder):
            os.environ["TP_SOCKET_IFNAME"] = "lo"
            store = f"file://{folder}/store"
            options = rpc.TensorPipeRpcBackendOptions(
                init_method=store, _transports=["uv"], _channels=["basic"]
            )
            rpc.init_rpc(f"worker-{rank}", rank=rank, world_size=2, rpc_backend_options=options)
            self.assertEqual(rpc.rpc_sync(f"worker-{1 - rank}", max, (1, 2)), 2)
            rpc.shutdown()

        forking.run_ranks(2, body)

    def test_a_subclass_is_refused(self):
        subclass = type("Logged", (dist.ProcessGroupGloo,), {})
        self.assertRaisesRegex(TypeError, "Logged derives from", subclass, dist.HashStore(), 0, 1)

    @on_ranks(2, backend="gloo")
    def test_ddp(self):
        model = DistributedDataParallel(torch.nn.Linear(1, 1))
        model(torch.full((1, 1), float(self.rank))).sum().backward()
        self.assertEqual(model.module.weight.grad, 0.5)

    @on_ranks(2, backend="gloo")
    def test_with_detailed_debugging(self):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        self.check_served(group := dist.new_group())
        with self.assertRaisesRegex(RuntimeError, "mismatch between collectives"):
            dist.all_reduce(torch.ones(1 + self.rank), group=group)


class TheVariable(unittest.TestCase):
    def run_alone(self, value):
        environment = os.environ | {"CONVOKE_REPLACE_GLOO": value, "CONVOKE_LOG": "info"}
        environment.pop("GLOO_DEVICE_TRANSPORT")
        command = sys.executable, "-c", ALONE
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def test_one_line_says_that_convoke_serves(self):
        result = self.run_alone(' "Yes"')
        self.assertEqual(result.stdout, "Backend\n", result.stderr)
        self.assertEqual(result.stderr.count("convoke info: Convoke is serving"), 1)

    def test_when_it_is_off_gloo_serves(self):
        result = self.run_alone("Off\r")
        self.assertIn("ProcessGroupGloo\n", result.stdout, result.stderr)
        self.assertNotIn("convoke", result.stderr)

    def test_a_misspelt_value_is_an_error(self):
        self.assertIn(
            'CONVOKE_REPLACE_GLOO is "ture", but it accepts', self.run_alone("ture").stderr
        )


class Habits(GroupTest):
    @on_ranks(2, backend="gloo")
    def test_a_message_may_be_shorter_or_of_another_type(self):
        if self.rank == 0:
            for tensor in torch.ones(2), torch.ones(2), torch.tensor([1, 0], dtype=torch.int32):
                dist.send(tensor, 1)
            return
        for buffer in torch.full((3,), 7.0), torch.full((3, 2), 7.0)[:, 0]:
            dist.recv(buffer, 0)
            self.same(buffer, torch.tensor([1.0, 1.0, 7.0]))
        dist.recv(wide := torch.zeros(1, dtype=torch.int64), 0)
        self.assertEqual(wide, 1)

    @on_ranks(2, backend="gloo")
    def test_a_message_may_not_be_longer(self):
        if self.rank == 0:
            return dist.isend(torch.ones(3), 1)
        self.assertRaisesRegex(RuntimeError, r"\b12\b", dist.recv, torch.ones(2), 0)

    @on_ranks(3, backend="gloo")
    def test_monitored_barrier(self):
        dist.monitored_barrier()
        if self.rank != 1:
            reached = "Rank 2 successfully reached monitoredBarrier.*" if self.rank == 2 else ""
            with self.assertRaisesRegex(RuntimeError, f"{reached}Rank 1 failed to pass"):
                dist.monitored_barrier(timeout=5 * BRIEFLY)

    @on_ranks(3, backend="gloo")
    def test_a_changed_timeout_names_the_global_rank(self):
        group = dist.new_group([1, 2])
        if self.rank == 1:
            cpu_backend(group)._set_default_timeout(BRIEFLY)
            self.assertRaisesRegex(RuntimeError, "global rank 2", dist.barrier, group)

    @on_ranks(2, backend="gloo", killed=[1])
    def test_errors_hold_the_words_that_programs_look_for(self):
        silent = dist.new_group()
        if self.rank == 1:
            self.meet("timed out")
            forking.die()
        silent.set_timeout(BRIEFLY)
        self.assertRaisesRegex(RuntimeError, "rank 1.*Timed out waiting", dist.barrier, silent)
        self.assertRaisesRegex(
            RuntimeError, "rank 1.*Socket Timeout", dist.new_group, timeout=BRIEFLY
        )
        self.meet("timed out")
        self.assertRaisesRegex(RuntimeError, "rank 1.*Connection closed by peer", dist.barrier)

    @on_ranks(2, backend="gloo")
    def test_its_interfaces(self):
        del os.environ["CONVOKE_INTERFACES"]
        with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="absent0"):
            self.assertRaisesRegex(RuntimeError, "absent0", dist.new_group)
            os.environ["CONVOKE_INTERFACES"] = "lo"
            dist.barrier(dist.new_group())
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(interface="absent1")]
        with self.assertRaisesRegex(RuntimeError, "absent1"):
            dist.ProcessGroupGloo(dist.HashStore(), self.rank, 2, options)

    @on_ranks(2, backend="gloo")
    def test_its_tls_is_not_weakened(self):
        os.environ["GLOO_DEVICE_TRANSPORT"] = "TCP_TLS"
        self.assertRaisesRegex(convoke.InvalidArgumentError, "CONVOKE_SECRET", dist.new_group)
        os.environ["CONVOKE_SECRET"] = "shared"
        dist.barrier(dist.new_group())

    @since(2, 16)
    @on_ranks(2, backend="gloo")
    def test_the_flight_recorder_s_default_dump(self):
        def states():
            dump = json.loads(torch._C._distributed_c10d._dump_fr_trace_json())
            return [(entry["profiling_name"], entry["state"]) for entry in dump["entries"]]

        dist.all_reduce(torch.ones(1))
        unawaited = dist.broadcast(torch.ones(1), 0, async_op=True)
        finished = [("gloo:all_reduce", "completed"), ("gloo:broadcast", "completed")]
        forking.wait_until(lambda: states() == finished)
        if self.rank == 0:
            stuck = dist.all_reduce(torch.ones(1), async_op=True)
            self.assertEqual(states(), [*finished, ("gloo:all_reduce", "scheduled")])
        self.meet("dumped")
        (stuck if self.rank == 0 else dist.all_reduce(torch.ones(1), async_op=True)).wait()
        unawaited.wait()


if __name__ == "__main__":
    unittest.main(verbosity=2)
