// NVIDIA's GPUs, as the rest of the library sees them.
#include "memory/vendor.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.hpp"
#include "memory/cuda/buffers.hpp"
#include "memory/cuda/gpu.hpp"
#include "memory/cuda/ipc.hpp"

namespace convoke::cuda {
namespace {

Context context_of(void* stream) {
  Context context = nullptr;
  const Result result = driver().stream_context(static_cast<Stream>(stream), &context);
  if (result != kSuccess) {
    refuse("the stream has no GPU ({}); a default stream needs a current one", describe(result));
  }
  return context;
}

std::string describe_ipc(Gpu& gpu) {
  const Result result = export_result(gpu.allocate(CONVOKE_MEMORY_DEVICE, 1, false)->handle);
  return result == kSuccess ? "yes" : "no: " + describe(result);
}

std::string describe_rdma(const Properties& gpu) {
  if (!gpu.has_rdma) return "no: the GPU has no GPUDirect RDMA";
  return gpu.has_dma_buf ? "dma-buf, or else nvidia-peermem" : "nvidia-peermem: it has no dma-buf";
}

class Cuda final : public Vendor {
 public:
  std::string_view name() const override { return "cuda"; }
  std::string_view driver_library() const override { return kDriverLibrary; }

  bool may_have_driver() const override {
    // The second is the device of the Windows Subsystem for Linux.
    if (::access("/dev/nvidiactl", F_OK) == 0 || ::access("/dev/dxg", F_OK) == 0) return true;
    void* library = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (library != nullptr) ::dlclose(library);
    return library != nullptr;
  }

  bool is_running() const override {
    Context context = nullptr;
    return loaded_driver() != nullptr && loaded_driver()->current_context(&context) == kSuccess;
  }

  MemoryPlace locate(const void* address) const override {
    const Driver* loaded = loaded_driver();
    if (loaded == nullptr) return {};

    MemoryPlace place{.driver_is_running = true};
    unsigned type = 0;
    unsigned managed = 0;
    Address start = 0;
    size_t size = 0;
    int questions[] = {kPointerMemoryType, kPointerIsManaged,  kPointerContext,
                       kPointerOrdinal,    kPointerRangeStart, kPointerRangeSize};
    void* answers[] = {&type,          &managed, static_cast<void*>(&place.context),
                       &place.ordinal, &start,   &size};
    const Result result =
        loaded->pointer_attributes(std::size(questions), questions, answers, address_of(address));
    if (result != kSuccess) return {.driver_is_running = result == kInvalidContext};
    place.allocation = {pointer_to(start), size};
    if (type == kHostMemory) place.memory = CONVOKE_MEMORY_PINNED;
    if (type == kDeviceMemory) place.memory = CONVOKE_MEMORY_DEVICE;
    if (managed != 0) place.memory = CONVOKE_MEMORY_MANAGED;
    return place;
  }

  Device& device_of(const MemoryPlace& place) override {
    const auto context = static_cast<Context>(const_cast<void*>(place.context));
    return Gpu::of(context != nullptr ? context : primary_context(place.ordinal));
  }

  Device& device_of(void* stream) override { return Gpu::of(context_of(stream)); }

  Device* current_device() override {
    Context context = is_running() ? current_context() : nullptr;
    return context != nullptr ? &Gpu::of(context) : nullptr;
  }

  bool is_capturing(void* stream) const override {
    const InContext scope(context_of(stream));
    int capture = kNotCapturing;
    const Result result = driver().capture_status(static_cast<Stream>(stream), &capture);
    if (result == kImplicitCapture) {
      fail(CONVOKE_ERROR_UNSUPPORTED,
           "the default stream cannot be used while another is captured");
    }
    check(result, "use the stream");
    return capture != kNotCapturing;
  }

  void* allocate_buffer(convoke_memory memory, size_t bytes) override {
    return cuda::allocate_buffer(memory, bytes);
  }

  bool free_buffer(void* buffer) override { return cuda::free_buffer(buffer); }

  int start() override {
    start_driver();
    int count = 0;
    check(driver().device_count(&count), "count the GPUs");
    return count;
  }

  DeviceReport report_on(int ordinal) override {
    DeviceReport report{text("GPU {}", ordinal)};
    try {
      const Properties gpu(ordinal);
      report.facts = {{"model", gpu.name},
                      {"pci_address", gpu.pci_address},
                      {"compute_capability", gpu.capability},
                      {"driver", describe_version(driver().version)},
                      {"gpudirect", describe_rdma(gpu)}};
      report.facts.emplace_back("ipc", describe_ipc(Gpu::of(primary_context(ordinal))));
    } catch (const Error& error) {
      report.problem = error.message;
    }
    return report;
  }

  void make_current(int ordinal) override {
    check(driver().push_context(primary_context(ordinal)), "use a GPU");
  }

  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    check(driver().copy(address_of(to), address_of(from), bytes, nullptr), "copy a buffer");
  }

  void synchronize() override { check(driver().synchronize_stream(nullptr), "wait for the GPU"); }
};

}  // namespace

// Never destroyed, since the program's exit handlers may still make calls.
Vendor& vendor() {
  static Vendor& cuda = *new Cuda;
  return cuda;
}

}  // namespace convoke::cuda
