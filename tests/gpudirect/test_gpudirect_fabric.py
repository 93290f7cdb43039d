"""FI_HMEM on the simulated GPU, through the wrapper in fabric.cpp and a real provider."""

import re
from pathlib import Path

from harness import ClusterTest, Job, main, program, system_libfabric

# Large enough for wide tiles.
BYTES = 1_100_003
MOST = BYTES * 3 // 4  # short pieces are staged
LARGE = [str(BYTES), "allreduce", "alltoallv", "send"]
OTHER_OPERATIONS = ["broadcast", "reduce", "scan", "reduce_scatter", "allgather", "gather"]

DIRECT = "by GPUDirect RDMA"
STAGED = "through pinned host memory, since "


def carried(output, way):
    """The bytes of device memory that the wrapper saw sent, or received."""
    found = re.search(rf"gpudirect: {way} by FI_HMEM (\d+)", output)
    return int(found[1]) if found else 0


class Hmem(ClusterTest):
    def run_job(self, memory, arguments, **first_rank):
        """`memory` has a letter for each rank. The other settings apply to rank 0 alone."""
        folders = [Path(program(name)).parent for name in ("gpudirect_fabric", "simulated_cuda")]
        env = {
            "LD_LIBRARY_PATH": ":".join(map(str, folders)),
            "STRICT_LIBFABRIC": system_libfabric(),
            "FI_PROVIDER": "tcp;ofi_rxm",
            "CONVOKE_TRANSPORTS": "fabric",
            "CONVOKE_LOG": "info",
            "COLLECTIVES_MEMORY": memory,
        }
        command = [program("collectives"), *arguments]
        hosts = [self.cluster.add_host()] * len(memory)
        outputs = Job(
            self.cluster.start_rank(command, hosts, rank, env | (first_rank if rank == 0 else {}))
            for rank in range(len(memory))
        ).check()
        for output in outputs:
            self.assertRegex(output, r"passed: shm 0, tcp 0\b")
        return outputs

    def assert_direct(self, output):
        self.assertRegex(output, r"paths: direct")
        self.assertIn(DIRECT, output)
        self.assertGreaterEqual(carried(output, "sent"), MOST, output)
        self.assertGreaterEqual(carried(output, "received"), MOST, output)

    def assert_first_rank_stages(self, reason, **first_rank):
        first, second = self.run_job("dd", LARGE, **first_rank)
        self.assertIn("paths: staged\n", first)
        self.assertRegex(first, STAGED + reason)
        self.assertNotIn("gpudirect:", first)
        self.assert_direct(second)

    def test_a_collective_goes_direct(self):
        for output in self.run_job("dd", [str(BYTES), "allreduce"]):
            self.assert_direct(output)
            self.assertNotIn("staged", output)

    def test_a_send_goes_direct(self):
        for output in self.run_job("dd", [str(BYTES), "send"]):
            self.assert_direct(output)
            self.assertNotIn("staged", output)

    def test_every_operation_beside_a_host_rank(self):
        first, host, last = self.run_job("dhd", [*LARGE, *OTHER_OPERATIONS])
        self.assert_direct(first)
        self.assert_direct(last)
        self.assertNotIn("gpudirect:", host)

    def test_a_provider_without_hmem(self):
        self.assert_first_rank_stages(".* offers no FI_HMEM", GPUDIRECT_WITHOUT="hmem")

    def test_a_libfabric_that_cannot_be_kept_from_the_driver(self):
        self.assert_first_rank_stages(
            ".* would call the GPU's driver", GPUDIRECT_WITHOUT="version_1_18"
        )

    def test_a_refused_registration(self):
        self.assert_first_rank_stages(
            ".*cannot register a GPU's memory", GPUDIRECT_WITHOUT="registration"
        )

    def test_a_gpu_without_gpudirect(self):
        self.assert_first_rank_stages(
            "the GPU has no GPUDirect RDMA", SIMULATED_CUDA_WITHOUT="rdma,dma_buf"
        )

    def test_a_gpu_that_cannot_order_a_nics_writes_only_sends(self):
        first, second = self.run_job("dd", LARGE, SIMULATED_CUDA_WITHOUT="write_ordering")
        self.assertGreaterEqual(carried(first, "sent"), MOST)
        self.assertEqual(carried(first, "received"), 0)
        self.assert_direct(second)


if __name__ == "__main__":
    main()
