#include "transports/fabric/devices.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "base/name_filter.hpp"
#include "base/parse.hpp"
#include "network/interfaces.hpp"
#include "os/environment.hpp"
#include "transports/rdma_hardware.hpp"

namespace convoke::fabric {
namespace {

// The interface that this code is written to. With an earlier one, most EFAs do without RDMA.
constexpr uint32_t kInterface = FI_VERSION(1, 18);

// Best first. The entry without a name stands for every other provider.
constexpr Traits kProviders[] = {
    {.name = "efa", .native = true, .one_network = true},
    {.name = "cxi", .native = true, .one_network = true},
    {.name = "opx", .native = true},
    {.name = "psm2", .native = true},
    {.name = "verbs"},
    {.name = "psm3"},
    {.name = ""},
    {.name = "tcp", .software = true, .over_tcp = true},
    {.name = "net", .software = true, .over_tcp = true},
    {.name = "sockets", .software = true, .wakes_sleepers = false},
    {.name = "udp", .software = true},
    {.name = "shm", .software = true, .peer_reads_source = true},
    {.name = "sm2", .software = true, .peer_reads_source = true},
};

const Traits* traits_of(std::string_view provider) {
  const Traits* found =
      std::ranges::find(kProviders, provider.substr(0, provider.find(';')), &Traits::name);
  return found != std::end(kProviders) ? found : traits_of("");
}

// A provider clears the mode bits that it does not need. memory.cpp obeys those that concern local
// buffers; the others are about remote access, counters and vectors, which are never used.
Info make_hints(uint64_t extra_capabilities) {
  Info hints = copy_of(nullptr);
  hints->caps = FI_TAGGED | FI_SEND | FI_RECV | extra_capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->tx_attr->op_flags = FI_TRANSMIT_COMPLETE;
  // Any thread may end a registration.
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
                                FI_MR_PROV_KEY | FI_MR_MMU_NOTIFY | FI_MR_RMA_EVENT |
                                FI_MR_ENDPOINT | FI_MR_HMEM | FI_MR_COLLECTIVE;
  return hints;
}

// Providers read these settings when they are first listed.
void set_provider_defaults() {
  const auto devices = kernel_rdma_devices();
  // Without a shared receive queue, RxM over verbs may crash as an endpoint closes.
  if (!devices.empty()) os::set_environment_default("FI_OFI_RXM_USE_SRX", "1");

  // EFA's receiver copies a message of under 1 MiB out of its packets, and every tile is that
  // small.
  const auto is_efa = [](const std::string& device) { return rdma_driver_of(device) == "efa"; };
  if (std::ranges::any_of(devices, is_efa)) {
    os::set_environment_default("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE",
                                std::to_string(kSmallestDirectMessage));
  }
}

// Null if nothing matches.
Info query(const fi_info* hints) {
  const Library& library = Library::get();
  const Shield shield;
  fi_info* list = nullptr;
  const int result =
      library.getinfo(std::min(kInterface, library.version()), nullptr, nullptr, 0, hints, &list);
  if (result != -FI_ENODATA) check(result, "list its providers");
  return Info(list);
}

Device describe_entry(const fi_info& info) {
  const bool names_nic = info.nic != nullptr && info.nic->device_attr != nullptr &&
                         info.nic->device_attr->name != nullptr;
  const char* name = names_nic ? info.nic->device_attr->name : info.domain_attr->name;
  const bool has_ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                      info.addr_format == FI_SOCKADDR_IN6;
  return {copy_of(&info), info.fabric_attr->prov_name, name != nullptr ? name : "",
          *traits_of(info.fabric_attr->prov_name),
          network::IpAddress::of(has_ip ? static_cast<const sockaddr*>(info.src_addr) : nullptr)};
}

std::string join(const auto& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list;
}

[[noreturn]] void fail_for_want_of_a_provider() {
  const std::string version = describe_version(Library::get().version());
  const char* wanted = std::getenv("FI_PROVIDER");
  if (wanted == nullptr) {
    fail(CONVOKE_ERROR_UNSUPPORTED,
         "libfabric {} has no provider of reliable tagged messages that finds a device here; "
         "`fi_info` lists what it has",
         version);
  }
  fail(CONVOKE_ERROR_UNSUPPORTED,
       "FI_PROVIDER={} matches no provider in libfabric {} that has reliable tagged messages and "
       "finds a device here; unset it, or choose one that `fi_info -t FI_EP_RDM` lists",
       parse::printable(wanted), version);
}

}  // namespace

std::vector<Device> list_devices() {
  set_provider_defaults();
  const Info list = query(make_hints(0).get());
  std::vector<Device> devices;
  std::set<std::string> seen;
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    Device device = describe_entry(*info);
    // A provider lists its variants of a device best first.
    const std::string address = device.address ? device.address->to_string() : "";
    if (seen.insert(text("{} {} {}", device.provider, device.name, address)).second) {
      devices.push_back(std::move(device));
    }
  }
  if (devices.empty()) fail_for_want_of_a_provider();
  std::ranges::stable_sort(devices, {}, [](const Device& device) {
    return std::tuple(traits_of(device.provider), device.provider.find(';') != std::string::npos,
                      device.address && device.address->needs_scope(),
                      device.address && !device.address->is_v4());
  });
  return devices;
}

std::vector<std::string> names_of(const std::vector<Device>& devices) {
  std::set<std::string> names;
  for (const Device& device : devices) names.insert(device.name);
  return {names.begin(), names.end()};
}

std::vector<Device> usable_devices(const RdmaOptions& options) {
  std::vector<Device> usable;
  std::vector<Device> all = list_devices();
  const std::vector<std::string> names = names_of(all);
  std::erase_if(all, [&](const Device& device) {
    return !name_filter::allows_port(options.devices, device.name, names);
  });
  // A device is listed once for each of its addresses.
  const auto managed = network::management_addresses(options.management_interfaces);
  std::set<std::string> managed_names;
  for (const Device& device : all) {
    if (device.address && managed.contains(*device.address)) managed_names.insert(device.name);
  }
  for (Device& device : all) {
    if (managed_names.contains(device.name)) continue;
    if (usable.empty() || usable[0].provider == device.provider)
      usable.push_back(std::move(device));
  }
  if (usable.empty() && !managed_names.empty()) {
    fail(CONVOKE_ERROR_UNSUPPORTED,
         "libfabric has only {}, and the cluster file's management_interfaces carry no payload",
         join(managed_names));
  }
  if (usable.empty()) {
    fail(CONVOKE_ERROR_UNSUPPORTED,
         "CONVOKE_RDMA_DEVICES ({}) names none of libfabric's devices, which are {}",
         join(options.devices), join(names));
  }
  return usable;
}

Info with_gpu_memory(const Device& device) {
  if (device.traits.software) return nullptr;
  const Info list = query(make_hints(FI_HMEM).get());
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    Device other = describe_entry(*info);
    if (other.provider == device.provider && other.name == device.name &&
        other.address == device.address && (info->caps & FI_HMEM) != 0) {
      return std::move(other.info);
    }
  }
  return nullptr;
}

std::string describe_version(uint32_t version) {
  return text("{}.{}", FI_MAJOR(version), FI_MINOR(version));
}

}  // namespace convoke::fabric
