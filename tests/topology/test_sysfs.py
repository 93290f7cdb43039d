"""What discovery adds to hwloc's tree from /sys/class, which a made-up host replaces."""

import json

import machines
from harness import ClusterTest, main, program


class Slingshot(ClusterTest):
    def test_a_nic_gets_the_name_that_libfabric_uses(self):
        def cards(m):
            return [m.card(0x17DB, 0x0501, name) for name in ("hsn0", "hsn1")]

        file = self.cluster.folder / "machine.xml"
        file.write_text(machines.with_nics(cards))
        host = self.cluster.add_host()

        def nics():
            env = {"HWLOC_XMLFILE": file, "HWLOC_THISSYSTEM": 1}
            output = host.start([program("convoke_tool"), "topo", "--json"], env).check()
            return json.loads(output)["nics"]

        host.shell("mount -t tmpfs tmpfs /sys/class")
        for nic, name in zip(nics(), ("cxi1", "cxi0"), strict=True):
            host.shell(f"""
                mkdir -p /sys/class/cxi/{name} /sys/class/net/{nic["name"]}
                ln -s ../../../{nic["pci_address"]} /sys/class/cxi/{name}/device
                echo 200000 > /sys/class/net/{nic["name"]}/speed""")
        found = [(nic["devices"], nic["bits_per_second"]) for nic in nics()]
        self.assertEqual(found, [(["cxi1", "hsn0"], 200e9), (["cxi0", "hsn1"], 200e9)])


if __name__ == "__main__":
    main()
