#include "transports/rdma_hardware.hpp"

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "topology/nearness.hpp"

namespace convoke {
namespace {

std::vector<std::string> devices_of_class(const std::string& name) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/class/" + name, absent)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::vector<std::string> kernel_rdma_devices() { return devices_of_class("infiniband"); }

std::string rdma_driver_of(const std::string& device) {
  std::error_code absent;
  return std::filesystem::read_symlink(text("/sys/class/infiniband/{}/device/driver", device),
                                       absent)
      .filename();
}

std::vector<std::string> native_fabric_devices() {
  std::vector<std::string> native = devices_of_class("cxi");
  for (const std::string& device : kernel_rdma_devices()) {
    const std::string driver = rdma_driver_of(device);
    if (driver == "efa" || driver == "hfi1") native.push_back(device);
  }
  return native;
}

std::string gpudirect_obstacle(const std::string& nic, const DevicePages& gpu) {
  if (!topology::are_on_different_numa_nodes(nic, gpu.pci_address)) return "";
  return text("{} and the GPU at {} are on different NUMA nodes, where GPUDirect is the slower way",
              nic, gpu.pci_address);
}

}  // namespace convoke
