"""The rules that only hardware enforces, under the library in strict/."""

from pathlib import Path

from harness import main, program, system_libfabric
from stacks import FabricTest

MISTAKES = {
    "no_descriptor": "FI_MR_LOCAL: a buffer has no descriptor",
    "overrun": "FI_MR_LOCAL: a buffer lies outside",
    "unbound": "FI_MR_ENDPOINT: a descriptor is not bound",
    "memory_left_open": "FI_MR_ENDPOINT: an endpoint was closed before",
    "short_context": "FI_CONTEXT2: a context overlaps",
    "reused_context": "FI_CONTEXT2: a context changed",
}


class Strict(FabricTest):
    def strict(self, **more):
        real = system_libfabric() if self.library is None else self.library / "libfabric.so.1"
        folder = Path(program("strict_libfabric")).parent
        return self.settings(LD_LIBRARY_PATH=folder, STRICT_LIBFABRIC=real, **more)

    def test_the_transport_suite(self):
        self.run_cases("test_transports", self.strict())

    def test_the_collective_suite(self):
        self.run_collectives(3, self.strict(), "strict")

    def test_hardware_may_be_set_up_over_the_management_network(self):
        hosts = self.cluster.add_hosts(2)
        self.cluster.add_link(*hosts)
        file = self.cluster.folder / "cluster.json"
        file.write_text('{"version": 1, "management_interfaces": ["eth0"]}')
        env = self.strict(
            CONVOKE_TOPOLOGY=file, CONVOKE_INTERFACES="eth0", CONVOKE_RDMA_DEVICES="eth1"
        )
        self.cluster.launch([program("ping_pong"), str(1 << 20), "5"], hosts, env).check()
        self.assertLess(hosts[0].traffic("eth0").sent, 200_000)
        self.assertGreater(hosts[0].traffic("eth1").sent, 5 << 20)

    def test_registration(self):
        self.run_cases("test_fabric", self.strict(), "[strict]")

    def test_each_mistake_is_caught(self):
        self.run_cases("test_fabric", self.strict(MISTAKE="none"), "[mistake]")
        host = self.add_host()
        for mistake, rule in MISTAKES.items():
            with self.subTest(mistake=mistake):
                process = host.start(
                    [program("test_fabric"), "[mistake]"], self.strict(MISTAKE=mistake)
                )
                self.assertEqual(process.wait(), 70, process.output)
                self.assertIn(rule, process.output)


if __name__ == "__main__":
    main()
