// Which NIC to use. The first call that has a choice to make discovers the machine's I/O devices,
// which is slow; one name or none costs nothing. None of these throws.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::topology {

struct Machine;

// Orders device names ("mlx5_0", "eth0") for the CPUs that the calling thread may use: RDMA before
// Ethernet, then the nearer first, then the faster. Equals take turns at the front as `tie_breaker`
// (a rank, say) counts up. Names that the machine does not know come last, and take turns too.
std::vector<std::string> nearest_first(std::vector<std::string> device_names, int tie_breaker);

// The same for a GPU, such as "0000:3B:00.0". Equals are spread over the machine's GPUs.
std::vector<std::string> nearest_first(std::vector<std::string> device_names,
                                       std::string_view gpu_pci_address);

// Up to `most` of the devices that are equally best for the GPU, or without one, for the calling
// thread's CPUs. GPUs, or else ranks, take turns at them. `device_names` must not be empty.
std::vector<std::string> nearest_few(std::vector<std::string> device_names, size_t most,
                                     std::string_view gpu_pci_address, int rank);

// False if the machine does not tell. It discovers the devices, though there is no choice to make.
bool are_on_different_numa_nodes(const std::string& device_name, std::string_view gpu_pci_address);

// The same, on any machine.
std::vector<std::string> nearest_first(const Machine& machine,
                                       const std::vector<std::string>& names,
                                       std::span<const int> cpus, int tie_breaker);
std::vector<std::string> nearest_first(const Machine& machine,
                                       const std::vector<std::string>& names,
                                       std::string_view gpu_pci_address);
std::vector<std::string> nearest_few(const Machine& machine, const std::vector<std::string>& names,
                                     size_t most, std::string_view gpu_pci_address, int rank);
bool are_on_different_numa_nodes(const Machine& machine, const std::string& device_name,
                                 std::string_view gpu_pci_address);

}  // namespace convoke::topology
