#include "memory/cuda/gpu.hpp"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "base/aligned_buffer.hpp"
#include "base/error.hpp"
#include "base/parse.hpp"
#include "memory/cuda/event.hpp"
#include "memory/cuda/ipc.hpp"
#include "memory/cuda/window.hpp"

namespace convoke::cuda {
namespace {

// The driver's own page size, so that an allocation shares its pages with no other.
constexpr size_t kGranule = size_t{2} << 20;
constexpr size_t kPinnedGranule = size_t{64} << 10;

constexpr int kFabricInterface = 1;  // libfabric's FI_HMEM_CUDA

// 0 where the driver does not know the attribute.
int attribute(int device, int which) {
  int value = 0;
  return driver().device_attribute(&value, which, device) == kSuccess ? value : 0;
}

std::string text_of(Result (*query)(char*, int, int), int device) {
  char answer[256] = {};
  check(query(answer, sizeof answer - 1, device), "ask about a GPU");
  return answer;
}

}  // namespace

Properties::Properties(int device)
    : ordinal(device),
      name(text_of(driver().device_name, device)),
      pci_address(parse::lower_case(text_of(driver().device_pci_address, device))),
      capability(
          text("{}.{}", attribute(device, kCapabilityMajor), attribute(device, kCapabilityMinor))),
      multiprocessors(attribute(device, kMultiprocessors)),
      has_rdma(attribute(device, kHasRdma) != 0),
      has_dma_buf(attribute(device, kHasDmaBuf) != 0),
      orders_rdma_writes(attribute(device, kRdmaOrdering) >= kOrderedForOwner) {}

Gpu::Gpu(Context context, Properties properties)
    : Device({.ordinal = properties.ordinal,
              .context = context,
              .has_rdma = properties.has_rdma || properties.has_dma_buf,
              .orders_rdma_writes = properties.orders_rdma_writes}),
      context_(context),
      properties_(std::move(properties)),
      kernels_(context, properties_.multiprocessors),
      driver_thread_(context),
      queue_(context, kernels_, driver_thread_) {}

// A context that has been reset keeps its address, but not its id.
Gpu& Gpu::of(Context context) {
  struct Entry {
    std::mutex mutex;
    Gpu* gpu = nullptr;
  };
  static auto& mutex = *new std::mutex;
  static auto& entries = *new std::map<unsigned long long, Entry>;

  unsigned long long id = 0;
  check(driver().context_id(context, &id), "identify the GPU's context");
  std::unique_lock all(mutex);
  Entry& entry = entries[id];
  all.unlock();

  const std::lock_guard one(entry.mutex);
  if (entry.gpu == nullptr) {
    const InContext scope(context);
    int device = 0;
    check(driver().context_device(&device), "find the context's GPU");
    entry.gpu = new Gpu(context, Properties(device));
  }
  return *entry.gpu;
}

std::shared_ptr<Allocation> Gpu::allocate(convoke_memory memory, size_t bytes, bool for_nics) {
  const InContext scope(context_);
  const bool on_device = memory == CONVOKE_MEMORY_DEVICE;
  bytes = round_up(std::max<size_t>(bytes, 1), on_device ? kGranule : kPinnedGranule);
  std::unique_ptr<Block> block = take_spare(on_device, bytes);
  if (!block) block = make_block(on_device, bytes);
  if (for_nics && !block->region) offer_to_nics(*block);
  return {block.release(), [this](Block* returned) {
            const std::lock_guard lock(mutex_);
            spares_.emplace_back(returned);
          }};
}

std::unique_ptr<Gpu::Block> Gpu::make_block(bool on_device, size_t bytes) const {
  auto block = std::make_unique<Block>();
  block->on_device = on_device;
  block->bytes = {on_device ? allocate_on_device(bytes) : allocate_pinned(bytes), bytes};
  if (on_device) block->handle = export_memory(context_, block->bytes);
  return block;
}

// The smallest that is large enough, unless most of it would be wasted.
std::unique_ptr<Gpu::Block> Gpu::take_spare(bool on_device, size_t bytes) {
  const std::lock_guard lock(mutex_);
  std::ranges::sort(spares_, {}, [](const auto& spare) { return spare->bytes.size(); });
  const auto found = std::ranges::find_if(spares_, [&](const auto& spare) {
    return spare->on_device == on_device && spare->bytes.size() >= bytes;
  });
  if (found == spares_.end() || (*found)->bytes.size() > 4 * bytes) return nullptr;
  std::unique_ptr<Block> spare = std::move(*found);
  spares_.erase(found);
  return spare;
}

// The dma-buf is exported now, since a transport asks for it when the driver may not be called.
void Gpu::offer_to_nics(Block& block) const {
  std::optional<DevicePages> pages;
  if (block.on_device) {
    int fd = -1;
    std::string problem = "the GPU or its driver has no dma-buf";
    if (properties_.has_dma_buf) {
      const Result result = driver().export_range(&fd, address_of(block.bytes.data()),
                                                  block.bytes.size(), kDmaBufHandle, 0);
      problem = result == kSuccess ? "" : "the driver exports no dma-buf: " + describe(result);
    }
    const auto exported = std::make_shared<os::Descriptor>(problem.empty() ? fd : -1);
    pages = {properties_.ordinal, properties_.pci_address,
             [exported, problem] {
               if (!problem.empty()) throw Error(CONVOKE_ERROR_UNSUPPORTED, problem);
               const int copy = ::fcntl(exported->get(), F_DUPFD_CLOEXEC, 0);
               if (copy < 0) fail_with_errno("copy a dma-buf's descriptor");
               return DevicePages::DmaBuf{os::Descriptor(copy)};
             },
             kFabricInterface};
  }
  block.region = std::make_shared<Region>(block.bytes, std::move(pages));
  block.registration.emplace(block.region);
}

std::future<std::shared_ptr<ImportedMemory>> Gpu::import(const MemoryHandle& handle) {
  return driver_thread_.run(
      [this, handle] { return import_memory(context_, handle, driver_thread_); });
}

std::shared_ptr<StreamEvent> Gpu::create_event(const StreamEvent::Options& options) {
  const InContext scope(context_);
  return std::make_shared<Event>(context_, queue_, options);
}

size_t Gpu::window_bytes(int ranks) const { return Window::bytes_for(ranks); }

void Gpu::launch(const KernelCollective& collective, void* stream) {
  const InContext scope(context_);
  kernels_.run_collective(static_cast<Stream>(stream), collective);
}

}  // namespace convoke::cuda
