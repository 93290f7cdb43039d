"""`convoke topo`, on this machine and on made-up ones."""

import os
import re
import resource
import tempfile
import unittest
import xml.etree.ElementTree as xml
from pathlib import Path

import machines
from tool import convoke, report

# hwloc reads XML with libxml2 where its plugin is installed, and otherwise by itself.
READERS = [{"HWLOC_LIBXML": "0"}, {"HWLOC_LIBXML": "1"}]


class TopoTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "machine.xml"
        self.picture = Path(folder.name) / "machine.svg"

    def topo(self, content, *arguments, env=None):
        self.file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return convoke("topo", "--input", self.file, *arguments, env=env)

    def facts(self, content, env=None):
        result = self.topo(content, "--json", env=env)
        self.assertEqual(result.stderr, "")
        return report(result)


class Machines(TopoTest):
    def test_each_gpu_gets_its_own_nic(self):
        facts = self.facts(machines.rails())
        self.assertEqual(list(facts), ["format_version", "packages", "numa_nodes", "gpus", "nics"])
        self.assertEqual([package["cores"] for package in facts["packages"]], [4, 4])
        self.assertEqual(facts["numa_nodes"][1]["cpus"], list(range(8, 16)))
        for index, gpu in enumerate(facts["gpus"]):
            self.assertEqual((gpu["nearest_nic"], gpu["numa_node"]), (f"mlx5_{index}", index // 4))
            self.assertEqual(gpu["distances"][f"mlx5_{index}"], "PIX")
        self.assertEqual((len(facts["gpus"]), len(facts["nics"])), (8, 9))

    def test_gpus_share_far_rdma_rather_than_near_ethernet(self):
        facts = self.facts(machines.shared())
        self.assertEqual([gpu["nearest_nic"] for gpu in facts["gpus"]], ["mlx5_0", "mlx5_1"] * 2)
        self.assertEqual([nic["name"] for nic in facts["nics"] if nic["down"]], ["mlx5_2"])

    def test_consoles_are_no_gpus_and_idle_functions_no_nics(self):
        facts = self.facts(machines.oddities())
        models = [gpu["model"] for gpu in facts["gpus"]]
        self.assertEqual(models, ["10de:2330", "1002:744c", "1002:74a1"])
        nics = [(nic["devices"], nic["rdma"]) for nic in facts["nics"]]
        self.assertEqual(nics, [(["mlx4_0", "ib0"], True)])

    def test_a_console_that_opencl_claims_shifts_no_index(self):
        consoles = {
            "Amazon": (0x0300, 0x1D0F, 0x1111),
            "QEMU": (0x0300, 0x1234, 0x1111),
            "virtio": (0x0380, 0x1AF4, 0x1050),
            "Hyper-V": (0x0300, 0x1414, 0x5353),
            "VMware": (0x0300, 0x15AD, 0x0405),
            "Cirrus": (0x0300, 0x1013, 0x00B8),
            "ASPEED": (0x0300, 0x1A03, 0x2000),
            "Matrox": (0x0300, 0x102B, 0x0536),
            "Huawei": (0x0300, 0x19E5, 0x1711),
        }
        for name, identity in consoles.items():
            with self.subTest(name):
                gpus = self.facts(machines.with_console(*identity))["gpus"]
                expected = [(index, "10de:2330") for index in range(8)]
                self.assertEqual([(gpu["index"], gpu["model"]) for gpu in gpus], expected)
        moore_threads = self.facts(machines.with_console(0x0300, 0x1ED5, 0x0105))
        self.assertEqual(len(moore_threads["gpus"]), 9)

    def nearest_nics(self, *makers):
        return [gpu["nearest_nic"] for gpu in self.facts(machines.with_nics(*makers))["gpus"]]

    def test_slingshot_is_known_by_its_name_or_its_pci_id(self):
        cards = {
            "hsn0": (0xFFFE, 1, "hsn0"),
            "hsi0": (0xFFFE, 1, "hsi0"),
            "cxi1": (0xFFFE, 1, "hsn0", "cxi1"),
            "enp65s0": (0x17DB, 0x0501, "enp65s0"),
            "eth1": (0x1590, 0x0371, "eth1"),
        }
        for name, card in cards.items():
            with self.subTest(name):
                nearest = self.nearest_nics(lambda m, c=card: [m.ethernet("eth0"), m.card(*c)])
                self.assertEqual(nearest, [name] * 2)

    def test_the_pcie_link_tells_fast_ethernet_from_slow(self):
        def as_near(m):
            return [m.ethernet("ten", gigabytes=4), m.ethernet("hundred", gigabytes=16)]

        def far(m):
            return [m.host_bridge(m.ethernet("hundred", gigabytes=16))]

        self.assertEqual(self.nearest_nics(as_near), ["hundred"] * 2)
        self.assertEqual(self.nearest_nics(lambda m: [m.ethernet("one", 2)], far), ["hundred"] * 2)
        self.assertEqual(self.nearest_nics(lambda m: [m.ethernet("ten", 4)], far), ["ten"] * 2)

    def test_packages_may_hold_several_nodes(self):
        facts = self.facts(machines.clustered())
        self.assertEqual([node["package"] for node in facts["numa_nodes"]], [0, 0, 1, 1, None])
        self.assertEqual([nic["numa_node"] for nic in facts["nics"]], [0, 3])

    def test_a_gpu_lacks_a_nic_only_where_there_is_none(self):
        no_nics = re.sub(r'osdev_type="[23]"', 'osdev_type="0"', machines.shared())
        self.assertEqual([gpu["nearest_nic"] for gpu in self.facts(no_nics)["gpus"]], [None] * 4)

    def test_a_machine_with_no_devices_shows_and_runs(self):
        self.assertIn("hwloc sees no GPU or NIC", self.topo(machines.bare()).stdout)
        env = {"HWLOC_XMLFILE": str(self.file)}
        self.assertEqual(report(convoke("topo", "--json", env=env))["nics"], [])
        self.assertEqual(report(convoke("probe", "--json", env=env))["warnings"], [])

    def test_this_machine_shows_the_cpus_that_the_process_may_use(self):
        allowed = os.sched_getaffinity(0)
        for cpus in (allowed, {max(allowed)}):
            result = convoke("topo", "--json", preexec_fn=lambda c=cpus: os.sched_setaffinity(0, c))
            shown = {cpu for package in report(result)["packages"] for cpu in package["cpus"]}
            self.assertEqual((shown, result.stderr), (cpus, ""))

    def test_a_communicator_does_not_start_hwloc(self):
        env = {"HWLOC_COMPONENTS_VERBOSE": "1", "CONVOKE_TRANSPORTS": "shm"}
        self.assertIn("component", convoke("topo", env=env).stderr)
        result = convoke("bench", "-n", 2, "-e", 8, "--iterations", 1, env=env)
        self.assertEqual((result.returncode, result.stderr), (0, ""))


class Looks(TopoTest):
    def test_the_matrix_has_a_row_for_each_gpu(self):
        text = self.topo(machines.rails()).stdout
        row = next(line for line in text.splitlines() if line.startswith("GPU1")).split()
        nics = ["PXB", "PIX", "PHB", "PHB", "PHB", "SYS", "SYS", "SYS", "SYS"]
        self.assertEqual(row, ["GPU1", "NV", "X", *["NV"] * 6, *nics, "0", "mlx5_1"])
        self.assertRegex(text, r"PIX +at most one PCIe switch")

    def test_repetition_is_folded(self):
        tree, _, matrix = self.topo(machines.large()).stdout.partition("\n\n")
        self.assertRegex(matrix, r"\nNUMA1-11 +SYS +SYS +mlx5_0\nNUMA12-22 +SYS +SYS +mlx5_1\n")
        self.assertIn("24 packages, 24 NUMA nodes, 192 cores, 384 threads", tree)
        self.assertIn("Packages 1-22", tree)
        self.assertIn("8 cores: 2 threads each; L2 2 MiB; CPUs 16-367", tree)
        self.assertLess(len(tree.splitlines()), 20)

    def test_the_picture_holds_every_device_whatever_its_name(self):
        content = machines.rails().replace("Model X", "&lt;A&amp;B&gt; é")
        self.assertEqual(self.topo(content, "--svg", self.picture).returncode, 0)
        words = set(xml.parse(self.picture).getroot().itertext())
        self.assertLessEqual({"GPU 7", "NIC mlx5_7, ib7", "NIC eth0", "<A&B> ??"}, words)

    def test_a_picture_that_cannot_be_written_is_an_error(self):
        for path in ("/no/such/folder.svg", "/dev/full"):
            result = self.topo(machines.bare(), "--svg", path)
            self.assertEqual(result.returncode, 1)
            self.assertIn(f"cannot write {path}", result.stderr)

    def test_a_write_that_fails_leaves_the_old_picture(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        self.picture.write_text("<svg/>")
        result = convoke("topo", "--svg", self.picture, preexec_fn=limit_files)
        self.assertEqual(self.picture.read_text(), "<svg/>")
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"cannot write {self.picture}: File too large", result.stderr)
        self.assertEqual(list(self.picture.parent.iterdir()), [self.picture])

    def test_a_picture_keeps_its_link_and_its_permissions(self):
        link = self.picture.with_name("link.svg")
        link.symlink_to(self.picture.name)
        for mode in (None, 0o640):
            if mode:
                self.picture.write_text("<svg/>")
                self.picture.chmod(mode)
            result = convoke("topo", "--svg", link, preexec_fn=lambda: os.umask(0o022))
            self.assertEqual((result.returncode, link.is_symlink()), (0, True))
            self.assertIn("Package", self.picture.read_text())
            self.assertEqual(self.picture.stat().st_mode & 0o777, mode or 0o644)

    def test_a_picture_may_go_to_a_pipe_but_not_over_the_input(self):
        self.assertIn("</svg>", self.topo(machines.bare(), "--svg", "/dev/stdout").stdout)
        result = self.topo(machines.bare(), "--svg", f"{self.file.parent}/./{self.file.name}")
        self.assertEqual((result.returncode, self.file.read_text()), (2, machines.bare()))
        self.assertIn("--svg and --input name one file", result.stderr)


class BadInput(TopoTest):
    def refused(self, content, line, cause):
        result = self.topo(content)
        self.assertEqual((result.returncode, result.stdout), (2, ""), result.stderr)
        self.assertRegex(result.stderr, rf"\Aconvoke: {self.file}, line {line}: .*{cause}.*\n\Z")

    def test_spelling_makes_no_difference(self):
        plain = machines.rails()
        expected = self.facts(plain)
        spellings = {
            "byte-order mark": "\ufeff" + plain,
            "CRLF": plain.replace("\n", "\r\n"),
            "one line": plain.replace("\n", ""),
            "blank lines first": "\n\n" + plain,
            "comments": plain.replace(">", "><!-- <object> - \n -->"),
            "single quotes": plain.replace('"', "'"),
            "type last": re.sub(r'(<object)( type="\w+")(.*")', r"\1\3\2", plain),
            "wrapped": plain.replace('" ', '"\n\t').replace(" </u64", "\n</u64"),
        }
        for name, content in spellings.items():
            for reader in READERS:
                with self.subTest(name, **reader):
                    self.assertEqual(self.facts(content, reader), expected)

    def test_a_file_that_is_cut_short_says_where(self):
        plain = machines.rails()
        for length in [*range(10, len(plain), len(plain) // 20), len(plain) - 2]:
            with self.subTest(length):
                self.refused(plain[:length], plain[:length].rstrip().count("\n") + 1, "cut short")

    def test_a_foreign_file_is_named_as_such(self):
        self.refused("", 1, "no XML element")
        self.refused('\n{"hosts": []}', 2, "not XML")
        self.refused('<?xml version="1.0"?>\n<system><cpu/></system>', 2, "holds <system>")
        self.refused("<topology><switch/></topology>", 1, "type Machine")
        self.refused(machines.bare().encode("utf-16"), 1, "UTF-16")
        self.refused("<a>" * 100000, 1, "nested")

    def test_a_damaged_export_says_where_and_why(self):
        plain = machines.rails()
        for old, new, cause in [
            ('version="2.0"', 'version="9.0"', "version is '9.0'"),
            ('type="Core"', 'type="Kernel"', "no object of type 'Kernel'"),
            ('type="Core"', "type=Core", "a quoted value for type"),
            (" complete_cpuset=", " other=", "Machine has no complete_cpuset"),
            (' cpuset="0x00000003"', ' cpuset=",3"', "not a bitmap"),
            ('depth="2"', 'depth="3"', "L2Cache needs a depth of 2"),
            ('type="PU"', 'type="PCIDev"', "PCIDev cannot have a cpuset"),
            ("</object>", "</thing>", "</thing> does not close the <object>"),
            ("<info ", "<note ", "cannot hold a <note>"),
            ('nbobjs="9"', 'nbobjs="8"', "9 indexes and 81 values"),
            ("</topology>", "</topology><topology/>", "follows the end"),
        ]:
            with self.subTest(new):
                line = plain[: plain.index(old)].count("\n") + 1
                self.refused(plain.replace(old, new, 1), line, cause)

    def test_hwloc_keeps_its_complaints_to_itself(self):
        m = machines.Machine()
        out_of_order = m.export(m.node("Package", 1, 2), m.node("Package", 0, 2))
        self.assertEqual(len(self.facts(out_of_order)["packages"]), 2)
        self.assertIn("hwloc", self.topo(out_of_order, env={"HWLOC_HIDE_ERRORS": "1"}).stderr)


if __name__ == "__main__":
    unittest.main()
