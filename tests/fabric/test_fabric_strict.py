"""The rules that only hardware enforces, under the library in strict/."""

import sys
from pathlib import Path

from harness import main, program, system_libfabric
from stacks import FabricTest

sys.path.append(str(Path(__file__).parents[1] / "topology"))
import machines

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

    def efa_hosts(self):
        """Two hosts with two NICs each, and the settings to use them."""
        hosts = self.cluster.add_hosts(2)
        self.cluster.add_link(*hosts)
        for host in hosts:
            device = "/sys/class/infiniband/rdmap0/device"
            host.shell(
                f"mount -t tmpfs tmpfs /sys/class; mkdir -p {device}; ln -s efa {device}/driver"
            )
        nics = "eth0,eth1"
        return hosts, self.strict(STRICT_EFA=1, CONVOKE_RDMA_DEVICES=nics, TEST_RDMA_DEVICES=nics)

    def test_efa_gets_rdma_and_all_its_nics(self):
        hosts, env = self.efa_hosts()
        self.cluster.launch([program("ping_pong"), str(1 << 20), "5"], hosts, env).check()
        for nic in ("eth0", "eth1"):
            self.assertGreater(hosts[0].traffic(nic).sent, 5 << 20)

    def test_efa_passes_the_suites_on_two_nics(self):
        hosts, env = self.efa_hosts()
        hosts[0].start([program("test_transports")], env).check()
        hosts[0].start([program("test_fabric"), "[efa]"], env).check()
        self.cluster.launch([program("collectives"), "quick"], hosts, env).check()

    def test_efa_with_fewer_nics_at_one_end(self):
        hosts, env = self.efa_hosts()
        env["TEST_RDMA_DEVICES"] = "eth0,eth1/eth0"
        hosts[0].start([program("test_transports")], env).check()

    def test_efa_on_two_sockets(self):
        hosts, env = self.efa_hosts()
        xml = machines.rails().replace('"eth0"', '"eno0"')
        file = self.cluster.folder / "host.xml"
        file.write_text(xml.replace('"mlx5_0"', '"eth0"').replace('"mlx5_4"', '"eth1"'))
        env["HWLOC_XMLFILE"] = file
        hosts[0].start([program("test_fabric"), "[two_sockets]"], env).check()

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
