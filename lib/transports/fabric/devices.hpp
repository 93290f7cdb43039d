// Which of libfabric's providers and devices to use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "network/address.hpp"
#include "transports/fabric/library.hpp"
#include "transports/transport.hpp"

namespace convoke::fabric {

// What must be known of a provider, but is not in its fi_info.
struct Traits {
  // Other providers may use the kernel's sockets. Even psm3 and ucx fall back to them unasked.
  bool is_always_rdma() const { return native || name == "verbs"; }

  std::string_view name;
  bool native = false;             // its hardware is of little or no use without libfabric
  bool one_network = false;        // any of its NICs reaches any other, so a pair can use several
  bool software = false;           // it runs over the kernel's sockets, or shared memory
  bool over_tcp = false;           // the kernel delivers what it has written to a socket
  bool peer_reads_source = false;  // the peer reads a send's buffer, even after the endpoint closes
  bool wakes_sleepers = true;      // its wait object, if any, reports all that needs progress
};

// One way to open an endpoint.
struct Device {
  Info info;
  std::string provider;  // such as "tcp;ofi_rxm"
  std::string name;      // such as "cxi0" or "eth0"
  Traits traits;
  std::optional<network::IpAddress> address;
};

// All that have reliable, ordered, tagged messages, and that FI_PROVIDER allows. The best provider
// comes first. Throws, with the cause and the cure, if there is none.
std::vector<Device> list_devices();

std::vector<std::string> names_of(const std::vector<Device>& devices);

// Those of the best provider that the options allow. Throws if there is none.
std::vector<Device> usable_devices(const RdmaOptions& options);

// The same device with FI_HMEM, which lets it reach a GPU's memory. Null if it has none.
Info with_gpu_memory(const Device& device);

// Formats a libfabric version, as in "1.17".
std::string describe_version(uint32_t version);

}  // namespace convoke::fabric
