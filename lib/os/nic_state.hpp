// What Linux says of a NIC's link.
#pragma once

#include <cstdint>
#include <string>

namespace convoke::os {

// Zero where it does not say.
struct NicState {
  uint64_t bits_per_second = 0;  // of the fastest port that is up
  uint32_t mtu = 0;              // of a network interface
  bool down = false;
  bool is_virtual = false;  // it has no hardware of its own, so its speed may be made up
};

// Of an RDMA device or a network interface.
NicState nic_state(const std::string& device);

// All that a network interface has sent. 0 if Linux does not say.
uint64_t bytes_sent_through(const std::string& interface);

// Those in software count too.
bool has_rdma_device();

}  // namespace convoke::os
