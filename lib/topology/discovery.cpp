#include "topology/discovery.hpp"

#include <hwloc.h>
#include <unistd.h>
extern "C" {
#include <hwloc/plugins.h>
}

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/error.hpp"
#include "os/environment.hpp"
#include "os/nic_state.hpp"
#include "topology/hwloc/export.hpp"
#include "topology/hwloc/tree.hpp"
#include "topology/placement.hpp"

namespace convoke::topology {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// hwloc complains on stderr about bad firmware, unless a variable that it reads once forbids it.
void silence_hwloc() {
  char** const original = environ;
  os::set_environment_default("HWLOC_HIDE_ERRORS", "2");
  hwloc_hide_errors();
  environ = original;
}

Hwloc start_hwloc(hwloc_type_filter_e devices) {
  [[maybe_unused]] static const bool silenced = (silence_hwloc(), true);
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) fail_with_errno("start hwloc");
  hwloc_topology_set_io_types_filter(topology, devices);
  return {topology, hwloc_topology_destroy};
}

// libfabric knows a Slingshot NIC as cxi0, say, and the number need not be its interface's.
void add_slingshot_name(Part& nic) {
  namespace fs = std::filesystem;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator("/sys/class/cxi", absent)) {
    const std::string address = fs::read_symlink(entry.path() / "device", absent).filename();
    const std::string name = entry.path().filename();
    if (absent || address != nic.pci_address || std::ranges::count(nic.devices, name) > 0) continue;
    nic.devices.insert(nic.devices.begin(), name);
    nic.name = name;
    nic.rdma = true;
  }
}

void inspect_nic(Part& nic) {
  // The RDMA device comes first, and its link is what matters. A cxi device shows no link.
  const bool is_cxi = nic.devices.front().starts_with("cxi");
  const os::NicState state = os::nic_state(is_cxi ? nic.devices.back() : nic.devices.front());
  nic.bits_per_second = state.bits_per_second;
  nic.down = state.down;
  add_slingshot_name(nic);
}

Machine discover() {
  const Hwloc hwloc = start_hwloc(HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  // Leave out the hwloc components that add nothing to what Linux reports. x86 moves the thread
  // from CPU to CPU, gl connects to X servers, and the rest start drivers that the program may
  // never want. nvml stays, for NVLink.
  for (const char* component : {"x86", "gl", "pci", "opencl", "cuda", "rsmi", "levelzero"}) {
    hwloc_topology_set_components(hwloc.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  if (hwloc_topology_load(hwloc.get()) != 0) fail_with_errno("discover this machine with hwloc");
  // HWLOC_XMLFILE can put another machine in this one's place.
  const bool is_here = hwloc_topology_is_thissystem(hwloc.get()) != 0;
  return to_machine(hwloc.get(), is_here ? inspect_nic : nullptr);
}

}  // namespace

const Machine& this_machine() {
  // It is never freed, since exit handlers may still ask for it.
  static const Machine* const machine = new Machine(discover());
  return *machine;
}

Machine usable_machine() {
  Machine usable = this_machine().within(allowed_cpus());
  if (usable.parts.front().cpus.empty()) return this_machine();
  return usable;
}

Machine read_machine(const std::string& xml_file) {
  const Export file = read_export(xml_file);
  const Hwloc hwloc = start_hwloc(HWLOC_TYPE_FILTER_KEEP_ALL);
  if (hwloc_topology_set_xmlbuffer(hwloc.get(), file.xml.c_str(), file.xml.size() + 1) != 0 ||
      hwloc_topology_load(hwloc.get()) != 0) {
    refuse("{}, line {}: hwloc cannot load this <topology>; HWLOC_XML_VERBOSE=1 makes it say why",
           xml_file, file.first_line);
  }
  return to_machine(hwloc.get(), nullptr);
}

}  // namespace convoke::topology
