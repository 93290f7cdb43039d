#include "memory/cuda/gpu.hpp"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "base/aligned_buffer.hpp"
#include "base/error.hpp"
#include "base/parse.hpp"

namespace convoke::cuda {
namespace {

// The driver's own page size, so that an allocation shares its pages with no other.
constexpr size_t kGranule = size_t{2} << 20;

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

std::unique_ptr<Allocation> allocate(bool on_device, size_t bytes) {
  auto allocation = std::make_unique<Allocation>();
  allocation->on_device = on_device;
  if (!on_device) {
    allocation->bytes = {allocate_pinned(bytes), bytes};
    return allocation;
  }
  Address address = 0;
  check(driver().allocate(&address, bytes), text("allocate {} bytes of GPU memory", bytes));
  allocation->bytes = {pointer_to(address), bytes};
  allocation->ipc_result = driver().export_ipc(&allocation->ipc_handle, address);
  return allocation;
}

}  // namespace

DeviceFacts::DeviceFacts(int device)
    : ordinal(device),
      name(text_of(driver().device_name, device)),
      pci_address(parse::lower_case(text_of(driver().device_pci_address, device))),
      capability(
          text("{}.{}", attribute(device, kCapabilityMajor), attribute(device, kCapabilityMinor))),
      multiprocessors(attribute(device, kMultiprocessors)),
      has_rdma(attribute(device, kHasRdma) != 0),
      has_dma_buf(attribute(device, kHasDmaBuf) != 0),
      orders_rdma_writes(attribute(device, kRdmaOrdering) >= kOrderedForOwner) {}

Gpu::Gpu(Context context, int device)
    : context(context),
      facts(device),
      kernels(context, facts.multiprocessors),
      errands(context),
      queue(context, kernels, errands) {}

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
    entry.gpu = new Gpu(context, device);
  }
  return *entry.gpu;
}

Gpu& Gpu::of(Stream stream) {
  Context context = nullptr;
  if (const Result result = driver().stream_context(stream, &context); result != kSuccess) {
    refuse("the stream has no GPU ({}); a default stream needs a current one", describe(result));
  }
  const InContext scope(context);
  int capture = kNotCapturing;
  const Result result = driver().capture_status(stream, &capture);
  if (result == kImplicitCapture || capture != kNotCapturing) {
    fail(CONVOKE_ERROR_UNSUPPORTED,
         "the stream is being captured, and a CUDA graph cannot hold Convoke's calls");
  }
  check(result, "use the stream");
  return of(context);
}

void Gpu::prepare_current() noexcept try {
  const Driver* loaded = loaded_driver();
  Context context = nullptr;
  if (loaded != nullptr && loaded->current_context(&context) == kSuccess && context != nullptr) {
    of(context);
  }
} catch (...) {
  return;  // a call that needs the GPU will say what is wrong
}

std::shared_ptr<Allocation> Gpu::lease(bool on_device, size_t bytes, bool for_nics) {
  const InContext scope(context);
  bytes = round_up(std::max<size_t>(bytes, 1), kGranule);
  std::unique_ptr<Allocation> allocation = take_spare(on_device, bytes);
  if (!allocation) allocation = allocate(on_device, bytes);
  if (for_nics && !allocation->region) offer_to_nics(*allocation);
  return {allocation.release(), [this](Allocation* returned) {
            const std::lock_guard lock(mutex_);
            spares_.emplace_back(returned);
          }};
}

// The smallest that is large enough.
std::unique_ptr<Allocation> Gpu::take_spare(bool on_device, size_t bytes) {
  const std::lock_guard lock(mutex_);
  std::ranges::sort(spares_, {}, [](const auto& spare) { return spare->bytes.size(); });
  const auto found = std::ranges::find_if(spares_, [&](const auto& spare) {
    return spare->on_device == on_device && spare->bytes.size() >= bytes;
  });
  if (found == spares_.end()) return nullptr;
  std::unique_ptr<Allocation> spare = std::move(*found);
  spares_.erase(found);
  return spare;
}

// The dma-buf is exported now, since a transport asks for it when the driver may not be called.
void Gpu::offer_to_nics(Allocation& allocation) const {
  std::optional<DevicePages> pages;
  if (allocation.on_device) {
    int fd = -1;
    std::string problem = "the GPU or its driver has no dma-buf";
    if (facts.has_dma_buf) {
      const Result result = driver().export_range(&fd, address_of(allocation.bytes.data()),
                                                  allocation.bytes.size(), kDmaBufHandle, 0);
      problem = result == kSuccess ? "" : "the driver exports no dma-buf: " + describe(result);
    }
    const auto exported = std::make_shared<os::Descriptor>(problem.empty() ? fd : -1);
    pages = {facts.ordinal, facts.pci_address, [exported, problem] {
               if (!problem.empty()) throw Error(CONVOKE_ERROR_UNSUPPORTED, problem);
               const int copy = ::fcntl(exported->get(), F_DUPFD_CLOEXEC, 0);
               if (copy < 0) fail_with_errno("copy a dma-buf's descriptor");
               return DevicePages::DmaBuf{os::Descriptor(copy)};
             }};
  }
  allocation.region = std::make_shared<Region>(allocation.bytes, std::move(pages));
  allocation.registration.emplace(allocation.region);
}

}  // namespace convoke::cuda
