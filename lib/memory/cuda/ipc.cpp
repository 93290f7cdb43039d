#include "memory/cuda/ipc.hpp"

#include <cstring>
#include <random>

#include "base/hash.hpp"

namespace convoke::cuda {
namespace {

constexpr uint64_t kVendor = mix(0, "cuda");

struct Exported {
  uint64_t vendor;
  uint64_t process;
  Context context;  // this and the address serve only ranks in the same process
  Address address;
  int64_t ipc_result;
  IpcHandle ipc_handle;
};
static_assert(sizeof(Exported) <= sizeof MemoryHandle::vendor_data);

Exported contents_of(const MemoryHandle& handle) {
  Exported exported;
  std::memcpy(&exported, handle.vendor_data.data(), sizeof exported);
  return exported;
}

// Pids repeat between containers.
uint64_t this_process() {
  static const uint64_t token = [] {
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  return token;
}

std::shared_ptr<ImportedMemory> failed_import(std::string problem) {
  return std::make_shared<ImportedMemory>(ImportedMemory{.problem = std::move(problem)});
}

}  // namespace

MemoryHandle export_memory(Context context, std::span<std::byte> allocation) {
  Exported exported{kVendor, this_process(), context, address_of(allocation.data())};
  exported.ipc_result = driver().export_ipc(&exported.ipc_handle, exported.address);
  MemoryHandle handle{allocation.size()};
  std::memcpy(handle.vendor_data.data(), &exported, sizeof exported);
  return handle;
}

Result export_result(const MemoryHandle& handle) {
  return static_cast<Result>(contents_of(handle).ipc_result);
}

std::shared_ptr<ImportedMemory> import_memory(Context context, const MemoryHandle& handle,
                                              DriverThread& closer) {
  const Exported exported = contents_of(handle);
  if (exported.vendor != kVendor) return failed_import("the GPUs are of different makes");
  if (exported.process == this_process()) {
    const Result result =
        exported.context == context ? kSuccess : driver().enable_peer_access(exported.context, 0);
    if (result != kSuccess && result != kPeerAccessAlreadyEnabled) {
      return failed_import(describe(result));
    }
    return std::make_shared<ImportedMemory>(
        ImportedMemory{{pointer_to(exported.address), handle.bytes}});
  }

  Address address = 0;
  Result result = export_result(handle);
  if (result == kSuccess)
    result = driver().open_ipc(&address, exported.ipc_handle, kLazyPeerAccess);
  if (result != kSuccess) return failed_import(describe(result));
  return {new ImportedMemory{{pointer_to(address), handle.bytes}},
          [&closer, address](const ImportedMemory* memory) {
            delete memory;
            closer.run([address] { driver().close_ipc(address); });
          }};
}

}  // namespace convoke::cuda
