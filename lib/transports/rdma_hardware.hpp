// What is known of this host's RDMA devices without loading a library.
#pragma once

#include <string>
#include <vector>

#include "memory/regions.hpp"

namespace convoke {

// Those in /sys/class/infiniband, in the order of their names.
std::vector<std::string> kernel_rdma_devices();

// The kernel's driver of one of those, such as "efa". Empty for a device in software.
std::string rdma_driver_of(const std::string& device);

// The EFA, Slingshot and Omni-Path devices, which are made for libfabric.
std::vector<std::string> native_fabric_devices();

// Why this NIC should not reach for the GPU's memory, or empty.
std::string gpudirect_obstacle(const std::string& nic, const DevicePages& gpu);

}  // namespace convoke
