#include "topology/hwloc/devices.hpp"

#include <algorithm>

#include "base/parse.hpp"
#include "base/text.hpp"

namespace convoke::topology {
namespace {

using Pci = hwloc_obj_attr_u::hwloc_pcidev_attr_s;
using Objects = std::vector<hwloc_obj_t>;

constexpr unsigned kNvidia = 0x10de;
constexpr unsigned kAmd = 0x1002;
constexpr unsigned kIntel = 0x8086;
constexpr unsigned kCray = 0x17db;
constexpr unsigned kHpe = 0x1590;

// Vendors whose display adapters only show a console, and so are not GPUs. OpenCL may still list
// such an adapter, when the real device is elsewhere.
constexpr unsigned kConsoleVendors[] = {
    // In management controllers
    0x102b,  // Matrox
    0x1039,  // SiS
    0x126f,  // Silicon Motion
    0x18ca,  // XGI
    0x19e5,  // Huawei
    0x1a03,  // ASPEED
    0x1bd4,  // Inspur
    // In virtual machines
    0x1013,  // Cirrus Logic
    0x1234,  // QEMU
    0x1414,  // Microsoft
    0x15ad,  // VMware
    0x1ab8,  // Parallels
    0x1ae0,  // Google
    0x1af4,  // virtio
    0x1b36,  // Red Hat
    0x1d0f,  // Amazon
    0x5853,  // Xen
    0x80ee,  // VirtualBox
};

std::string name_of(hwloc_obj_t object) {
  return object->name == nullptr ? "" : parse::printable(object->name);
}

// The object's OS devices, or the object itself if it is an OS device.
Objects os_devices(hwloc_obj_t object) {
  if (object->type == HWLOC_OBJ_OS_DEVICE) return {object};
  Objects found;
  for (hwloc_obj_t child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type == HWLOC_OBJ_OS_DEVICE) found.push_back(child);
  }
  return found;
}

bool is_a(hwloc_obj_t device, hwloc_obj_osdev_type_t type) {
  return device->attr->osdev.type == type;
}

// A GPU may have no OS device, and a management chip may have a card0, so the bus decides.
bool is_gpu(hwloc_obj_t object) {
  if (object->type != HWLOC_OBJ_PCI_DEVICE) return false;
  const Pci& pci = object->attr->pcidev;
  const bool is_display = pci.class_id >> 8 == 0x03;
  const bool is_accelerator = pci.class_id >> 8 == 0x12;
  // ATI's chips from before 2007, such as the ES1000 and the Rage XL, live on as consoles.
  const bool is_old_ati = pci.device_id >= 0x3000 && pci.device_id < 0x6000;
  if (std::ranges::count(kConsoleVendors, pci.vendor_id) > 0) return false;
  switch (pci.vendor_id) {
    case kNvidia:
      return is_display;
    case kAmd:
      return is_accelerator || (is_display && !is_old_ati);
    case kIntel:
      return is_display && pci.bus != 0;  // bus 0 has the processor's own graphics
    default:
      return is_display && std::ranges::any_of(os_devices(object), [](hwloc_obj_t device) {
               return is_a(device, HWLOC_OBJ_OSDEV_COPROC);
             });
  }
}

// Old exports give an RDMA device the type of a network interface. It can still be recognised by
// its GUID or its name.
bool is_rdma(hwloc_obj_t device) {
  if (is_a(device, HWLOC_OBJ_OSDEV_OPENFABRICS)) return true;
  if (!is_a(device, HWLOC_OBJ_OSDEV_NETWORK)) return false;
  for (const char* driver : {"mlx4_", "mlx5_", "mthca", "qib", "hfi1_", "usnic_", "bxi", "cxi"}) {
    if (name_of(device).starts_with(driver)) return true;
  }
  return !info(device, "NodeGUID").empty();
}

// Slingshot does RDMA through libfabric alone, and most hwloc releases show only its interface,
// which a site may have renamed.
bool is_slingshot(hwloc_obj_t object, std::string_view interface) {
  if (interface.starts_with("hsn") || interface.starts_with("hsi")) return true;
  if (object->type != HWLOC_OBJ_PCI_DEVICE) return false;
  const Pci& pci = object->attr->pcidev;
  return (pci.vendor_id == kCray && pci.device_id == 0x0501) ||
         (pci.vendor_id == kHpe && pci.device_id == 0x0371);
}

bool has_only_dead_ports(hwloc_obj_t device) {
  constexpr std::string_view kActive = "4";
  for (int port = 1;; ++port) {
    const std::string state = info(device, text("Port{}State", port).c_str());
    if (state.empty()) return port > 1;
    if (state == kActive) return false;
  }
}

void add_bus_facts(Part& part, const Pci& pci) {
  part.pci_address = text("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
  const bool is_plausible = pci.linkspeed > 0 && pci.linkspeed < 1e6;  // GB/s
  part.pcie_bits_per_second = is_plausible ? static_cast<uint64_t>(pci.linkspeed * 8e9) : 0;
}

Part describe_gpu(hwloc_obj_t object) {
  Part gpu{.kind = CONVOKE_PART_GPU, .model = info(object, "PCIDevice")};
  for (hwloc_obj_t device : os_devices(object)) {
    if (device->name != nullptr) gpu.devices.push_back(name_of(device));
    if (!info(device, "GPUModel").empty()) gpu.model = info(device, "GPUModel");
  }
  const Pci& pci = object->attr->pcidev;
  if (gpu.model.empty()) gpu.model = text("{:04x}:{:04x}", pci.vendor_id, pci.device_id);
  return gpu;
}

// Ignores a PCI function that has no device name, such as an unused virtual function.
std::optional<Part> describe_nic(hwloc_obj_t object) {
  Part nic{.kind = CONVOKE_PART_NIC, .model = info(object, "PCIDevice")};
  std::vector<std::string> interfaces;
  for (hwloc_obj_t device : os_devices(object)) {
    if (name_of(device).empty()) continue;
    if (is_rdma(device)) {
      nic.devices.push_back(name_of(device));
      nic.rdma = true;
      nic.down = has_only_dead_ports(device);
    } else if (is_a(device, HWLOC_OBJ_OSDEV_NETWORK)) {
      interfaces.push_back(name_of(device));
      nic.rdma |= is_slingshot(object, interfaces.back());
    }
  }
  nic.devices.insert(nic.devices.end(), interfaces.begin(), interfaces.end());
  if (nic.devices.empty()) return std::nullopt;
  nic.name = nic.devices.front();
  return nic;
}

}  // namespace

std::string info(hwloc_obj_t object, const char* name) {
  const char* value = hwloc_obj_get_info_by_name(object, name);
  return value == nullptr ? "" : parse::printable(parse::trim(value));
}

std::optional<Part> describe_device(hwloc_obj_t object) {
  std::optional<Part> part = is_gpu(object) ? describe_gpu(object) : describe_nic(object);
  if (part && object->type == HWLOC_OBJ_PCI_DEVICE) add_bus_facts(*part, object->attr->pcidev);
  return part;
}

Part describe_bridge(hwloc_obj_t bridge) {
  if (bridge->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST) {
    return {.kind = CONVOKE_PART_BRIDGE, .name = "Host bridge", .is_host_bridge = true};
  }
  Part part{.kind = CONVOKE_PART_BRIDGE, .name = "PCIe switch"};
  add_bus_facts(part, bridge->attr->bridge.upstream.pci);
  return part;
}

}  // namespace convoke::topology
