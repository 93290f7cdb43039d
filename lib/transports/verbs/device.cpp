#include "transports/verbs/device.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"

namespace convoke::verbs {
namespace {

constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

// Many processors take a NIC's writes at full speed only if PCIe may reorder them. That is safe,
// since nothing is read before its completion. libibverbs drops the flag where it is unknown.
constexpr int kRelaxed = IBV_ACCESS_RELAXED_ORDERING;

struct OpenDevices {
  // Never destroyed. A forked child starts afresh, since the lock may have been held at the fork.
  static OpenDevices& instance() {
    static std::atomic<OpenDevices*> current = nullptr;
    OpenDevices* seen = current;
    if (seen != nullptr && seen->fork_generation == os::fork_generation()) return *seen;
    auto fresh = std::make_unique<OpenDevices>();
    return current.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
  }

  const uint32_t fork_generation = os::fork_generation();
  std::mutex mutex;
  std::map<std::string, std::unique_ptr<Device>> by_name;
};

}  // namespace

Device& Device::open(const std::string& name) {
  OpenDevices& devices = OpenDevices::instance();
  const std::lock_guard lock(devices.mutex);
  std::unique_ptr<Device>& device = devices.by_name[name];
  if (device) return *device;

  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv().get_device_list(&count),
                                                                  ibv().free_device_list);
  for (ibv_device* listed : std::span(list.get(), list ? count : 0)) {
    if (listed->name != name) continue;
    if (listed->transport_type != IBV_TRANSPORT_IB) {
      fail(CONVOKE_ERROR_UNSUPPORTED,
           "{} is neither InfiniBand nor RoCE; the fabric transport may drive it", name);
    }
    device.reset(new Device(*listed));
    return *device;
  }
  fail(CONVOKE_ERROR_UNSUPPORTED,
       "libibverbs does not list {}; install its driver (ibverbs-providers), and give a container "
       "/dev/infiniband",
       name);
}

Device::Device(ibv_device& device)
    : name_(device.name),
      context_(own(ibv().open_device(&device), "be opened")),
      domain_(own(ibv().alloc_pd(context()), "make a protection domain")),
      hidden_commands_(context_->cmd_fd),
      hidden_events_(context_->async_fd),
      events_(context(), name_) {
  if (const int error = ibv().query_device(context(), &limits_)) fail_to("describe itself", error);
}

void Device::fail_to(std::string_view action, int error) const {
  fail(CONVOKE_ERROR_SYSTEM, "{} cannot {}: {}", name_, action, explain(error));
}

ibv_mr* Device::register_memory(std::span<std::byte> bytes, int access) const {
  return ibv().reg_mr_iova2(domain(), bytes.data(), bytes.size(),
                            reinterpret_cast<uintptr_t>(bytes.data()), access | kRelaxed);
}

Owned<ibv_mr> Device::register_buffers(std::span<std::byte> bytes, int access) const {
  return own(register_memory(bytes, access), "pin its buffers");
}

const Pin& Device::pin(Region& region) const {
  return *region.attachment(this, [&] {
    return std::make_shared<Pin>(region.device ? pin_gpu_memory(region.bytes, *region.device)
                                               : pin_host_memory(region.bytes));
  });
}

Pin Device::pin_host_memory(std::span<std::byte> bytes) const {
  for (const int access : {kWritable, 0}) {
    ibv_mr* memory = register_memory(bytes, access);
    if (memory != nullptr) return {Owned<ibv_mr>(memory), access == kWritable};
    if (is_memlock(errno)) break;
  }
  const int error = errno;
  static std::atomic_flag warned;
  log(is_memlock(error) && !warned.test_and_set() ? CONVOKE_LOG_WARNING : CONVOKE_LOG_DEBUG,
      "{} cannot pin a buffer of {} bytes, which is copied instead: {}", name_, bytes.size(),
      explain(error));
  return {.problem = explain(error)};
}

Pin Device::pin_gpu_memory(std::span<std::byte> bytes, const DevicePages& pages) const {
  std::string without_dma_buf = "libibverbs or the GPU's driver is too old";
  try {
    if (ibv().reg_dmabuf_mr != nullptr && pages.export_dma_buf) {
      const DevicePages::DmaBuf exported = pages.export_dma_buf();
      return {own(ibv().reg_dmabuf_mr(domain(), exported.offset, bytes.size(),
                                      reinterpret_cast<uintptr_t>(bytes.data()),
                                      exported.descriptor.get(), kWritable | kRelaxed),
                  "import it"),
              true};
    }
  } catch (const Error& error) {
    without_dma_buf = error.message;
  }
  ibv_mr* memory = register_memory(bytes, kWritable);
  if (memory != nullptr) {
    Pin pin = {Owned<ibv_mr>(memory), true};
    log(CONVOKE_LOG_INFO, "{} uses nvidia-peermem for the GPU's memory, and no dma-buf, since {}",
        name_, without_dma_buf);
    return pin;
  }
  const std::string without_peermem = explain(errno);
  return {.problem = text("{} can reach the GPU's memory neither as a dma-buf ({}) nor through the "
                          "nvidia-peermem module ({})",
                          name_, without_dma_buf, without_peermem)};
}

}  // namespace convoke::verbs
