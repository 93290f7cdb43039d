"""Made-up machines, as hwloc would export them. `machines.py FOLDER` writes each to NAME.xml."""

import itertools
import sys
import xml.etree.ElementTree as xml
from pathlib import Path

NVIDIA, AMD, MELLANOX, INTEL, MATROX, ASPEED = 0x10DE, 0x1002, 0x15B3, 0x8086, 0x102B, 0x1A03
GPU, NETWORK, OPENFABRICS, COPROCESSOR = 1, 2, 3, 5  # types of OS device


def bitmap(bits):
    value = sum(1 << bit for bit in bits)
    words = reversed(range(max(bits, default=0) // 32 + 1))
    return ",".join(f"0x{value >> 32 * word & 0xFFFFFFFF:08x}" for word in words)


def element(tag, *children, **attributes):
    result = xml.Element(tag, {key: str(value) for key, value in attributes.items()})
    result.extend(children)
    return result


def info(name, value):
    return element("info", name=name, value=value)


class Machine:
    def __init__(self):
        self.serials = itertools.count(1)
        self.buses = itertools.count(1)
        self.matrices = []

    def object(self, kind, *children, **attributes):
        return element("object", *children, type=kind, gp_index=next(self.serials), **attributes)

    def holder(self, kind, cpus, nodes, *children, **attributes):
        sets = {"cpuset": bitmap(cpus), "nodeset": bitmap(nodes)}
        sets |= {f"complete_{name}": value for name, value in sets.items()}
        return self.object(kind, *children, **attributes, **sets)

    def cache(self, level, size, cpus, node, *children):
        kind = f"L{level}Cache"
        return self.holder(kind, cpus, [node], *children, cache_size=size, depth=level)

    def memory(self, node, cpus):
        return self.holder("NUMANode", cpus, [node], os_index=node, local_memory=64 << 30)

    def node(self, kind, node, cores, *devices):
        """A package or a group, with one NUMA node. Each core has two threads."""
        inside = []
        for first in range(2 * cores * node, 2 * cores * (node + 1), 2):
            pair = [first, first + 1]
            threads = [self.holder("PU", [cpu], [node], os_index=cpu) for cpu in pair]
            core = self.holder("Core", pair, [node], *threads, os_index=first // 2)
            inside.append(self.cache(2, 2 << 20, pair, node, core))
        cpus = range(2 * cores * node, 2 * cores * (node + 1))
        parts = [self.memory(node, cpus), self.cache(3, 32 << 20, cpus, node, *inside), *devices]
        return self.holder(kind, cpus, [node], *parts, os_index=node)

    def pci(self, kind, class_id, vendor, model, *children, gigabytes=32, **attributes):
        return self.object(
            kind,
            *children,
            pci_busid=f"0000:{next(self.buses):02x}:00.0",
            pci_type=f"{class_id:04x} [{vendor:04x}:{model:04x}] [0000:0000] 00",
            pci_link_speed=gigabytes,
            **attributes,
        )

    def named(self, name, kind, *infos):
        return self.object("OSDev", *infos, name=name, osdev_type=kind)

    def gpu(self, *children):
        return self.pci("PCIDev", 0x0302, NVIDIA, 0x2330, *children)

    def rdma(self, number, state=4):
        names = self.named(f"ib{number}", NETWORK)
        device = self.named(f"mlx5_{number}", OPENFABRICS, info("Port1State", state))
        return self.pci("PCIDev", 0x0207, MELLANOX, 0x1021, names, device)

    def ethernet(self, name, gigabytes=32):
        return self.card(INTEL, 0x1521, name, gigabytes=gigabytes)

    def card(self, vendor, model, *names, gigabytes=32):
        """A network card with no OpenFabrics device."""
        devices = [self.named(name, NETWORK) for name in names]
        return self.pci("PCIDev", 0x0200, vendor, model, *devices, gigabytes=gigabytes)

    def bridge(self, *children):
        return self.pci("Bridge", 0x0604, INTEL, 1, *children, bridge_type="1-1")

    def switch(self, *children):
        return self.bridge(*map(self.bridge, children))

    def host_bridge(self, *children):
        return self.object("Bridge", *map(self.bridge, children), bridge_type="0-1")

    def matrix(self, tag, indexes, values, **attributes):
        rows = [element("indexes"), element("u64values")]
        for row, words in zip(rows, (indexes, values), strict=True):
            row.text = "".join(f"{word} " for word in words)
            row.set("length", str(len(row.text)))
        self.matrices.append(element(tag, *rows, nbobjs=len(indexes), **attributes))

    def nvlinks(self, objects, joined):
        indexes = [f"{each.get('type')}:{each.get('gp_index')}" for each in objects]
        pairs = itertools.product(range(len(objects)), repeat=2)
        values = [25000 * bool(joined(min(pair), max(pair))) for pair in pairs]
        self.matrix("distances2hetero", indexes, values, kind=25, name="NVLinkBandwidth")

    def export(self, *parts):
        cpus, nodes = (
            [int(o.get("os_index")) for part in parts for o in part.iter() if o.get("type") == kind]
            for kind in ("PU", "NUMANode")
        )
        allowed = {"allowed_cpuset": bitmap(cpus), "allowed_nodeset": bitmap(nodes)}
        machine = self.holder("Machine", cpus, nodes, *parts, os_index=0, **allowed)
        root = element("topology", machine, *self.matrices, version="2.0")
        xml.indent(root)
        header = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
        return header + xml.tostring(root, encoding="unicode") + "\n"


def rails():
    """Eight GPUs on an NVSwitch, each on a PCIe switch with its own NIC. eth0 is for management."""
    m = Machine()
    handles = [m.named(f"nvml{n}", COPROCESSOR, info("GPUModel", "Model X")) for n in range(8)]
    leaves = [m.switch(m.gpu(handle), m.rdma(n)) for n, handle in enumerate(handles)]
    nvswitch = m.pci("PCIDev", 0x0680, NVIDIA, 0x22A3, subtype="NVSwitch")
    m.nvlinks([*handles, nvswitch], lambda low, high: low < high == 8)
    first = m.host_bridge(m.switch(*leaves[:2]), *leaves[2:4], m.ethernet("eth0"), nvswitch)
    second = [m.host_bridge(leaf) for leaf in leaves[4:]]
    return m.export(m.node("Package", 0, 4, first), m.node("Package", 1, 4, *second))


def shared():
    """Four GPUs beside Ethernet. The RDMA NICs are on the other package, and mlx5_2 is down."""
    m = Machine()
    gpus = m.host_bridge(m.switch(*(m.gpu() for _ in range(4)), m.ethernet("eth0")))
    nics = m.host_bridge(m.rdma(0), m.rdma(1), m.rdma(2, state=1))
    return m.export(m.node("Package", 0, 4, gpus), m.node("Package", 1, 4, nics))


def oddities():
    """Three GPUs, one NIC, and much that only looks like them. NVLink joins GPU 0 to Package 0."""
    m = Machine()
    handle = m.named("nvml0", GPU)
    gpus = [
        m.gpu(m.named("cuda0", COPROCESSOR), m.named("opencl0d0", COPROCESSOR), handle),
        m.pci("PCIDev", 0x0300, AMD, 0x744C),
        m.pci("PCIDev", 0x1200, AMD, 0x74A1),
    ]
    consoles = [
        m.pci("PCIDev", 0x0300, vendor, model, m.named(f"card{n}", GPU))
        for n, (vendor, model) in enumerate([(MATROX, 0x0532), (ASPEED, 0x2000), (AMD, 0x515E)])
    ]
    sound = m.pci("PCIDev", 0x0403, NVIDIA, 0x1AEF)
    idle_function = m.pci("PCIDev", 0x0200, MELLANOX, 0x101E)
    names = [m.named(name, NETWORK) for name in ("ib0", "mlx4_0")]
    old_nic = m.pci("PCIDev", 0x0C06, MELLANOX, 0x634A, *names)
    devices = m.host_bridge(*gpus, *consoles, sound, idle_function, old_nic)
    packages = [m.node("Package", 0, 2, devices), m.node("Package", 1, 2)]
    m.nvlinks([handle, packages[0]], lambda low, high: low != high)
    return m.export(*packages)


def with_nics(make_near, make_far=lambda m: []):
    """Two GPUs share a switch with some NICs. Other NICs may be on the other package."""
    m = Machine()
    near = m.host_bridge(m.switch(m.gpu(), m.gpu(), *make_near(m)))
    return m.export(m.node("Package", 0, 2, near), m.node("Package", 1, 2, *make_far(m)))


def with_console(class_id, vendor, model):
    """A display adapter that OpenCL claims, and after it eight GPUs."""
    m = Machine()
    names = m.named("card0", GPU), m.named("opencl0d0", COPROCESSOR)
    console = m.pci("PCIDev", class_id, vendor, model, *names)
    return m.export(m.node("Package", 0, 2, m.host_bridge(console, *(m.gpu() for _ in range(8)))))


def clustered():
    """Two packages of two NUMA nodes, with NICs on nodes 0 and 3, and a node of memory alone."""
    m = Machine()
    devices = {0: [m.host_bridge(m.rdma(0))], 3: [m.host_bridge(m.rdma(1))]}
    groups = [m.node("Group", node, 2, *devices.get(node, [])) for node in range(4)]
    packages = [
        m.holder(
            "Package", range(4 * n, 4 * n + 8), [n, n + 1], *groups[n : n + 2], os_index=n // 2
        )
        for n in (0, 2)
    ]
    return m.export(*packages, m.holder("Group", [], [4], m.memory(4, [])))


def large():
    """384 threads in a row of 24 packages, with a NIC at each end."""
    m = Machine()
    devices = {0: [m.host_bridge(m.rdma(0))], 23: [m.host_bridge(m.rdma(1))]}
    latencies = [10 + 5 * abs(a - b) for a in range(24) for b in range(24)]
    attributes = {"type": "NUMANode", "kind": 5, "name": "NUMALatency", "indexing": "os"}
    m.matrix("distances2", range(24), latencies, **attributes)
    return m.export(*(m.node("Package", node, 8, *devices.get(node, [])) for node in range(24)))


def bare():
    """No I/O device at all."""
    m = Machine()
    return m.export(m.node("Package", 0, 2))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for make in (shared, oddities, clustered, large, bare, rails):
        (folder / f"{make.__name__}.xml").write_text(make())
