// Device memory is a range of addresses with no access, and a memfd that is mapped somewhere else.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "simulation.hpp"

namespace simulation {
namespace {

enum class Kind { device, imported, managed, pinned };

struct Block {
  bool faults_on_host() const { return kind == Kind::device || kind == Kind::imported; }
  std::byte* backing_of(CUdeviceptr place) const { return backing + (place - address); }

  Kind kind;
  CUcontext context;
  size_t size;
  int pages = -1;
  CUdeviceptr address = 0;
  std::byte* backing = nullptr;
  uint64_t id = 0;
};

struct IpcHandle {
  static constexpr uint64_t kMagic = 0x5349'4d55'4c41'5445;

  uint64_t magic;
  uint64_t inode;
  uint64_t size;
  int pid;
  int pages;
  int device;
};

std::mutex mutex;
auto& blocks = *new std::map<CUdeviceptr, Block>;
uint64_t last_id = 0;

CUdeviceptr number_of(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

std::optional<Block> find(CUdeviceptr address, size_t bytes = 1) {
  const std::lock_guard lock(mutex);
  const auto next = blocks.upper_bound(address);
  if (next == blocks.begin()) return std::nullopt;
  const Block& block = std::prev(next)->second;
  return address + bytes <= block.address + block.size ? std::optional(block) : std::nullopt;
}

std::byte* map(size_t size, int access, int flags, int pages = -1, void* where = nullptr) {
  void* data = mmap(where, size, access, flags | MAP_NORESERVE, pages, 0);
  require(data != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return static_cast<std::byte*>(data);
}

CUdeviceptr add(Block block) {
  constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
  block.backing = map(block.size, PROT_READ | PROT_WRITE,
                      block.faults_on_host() ? MAP_SHARED : kPrivate, block.pages);
  block.address =
      number_of(block.faults_on_host() ? map(block.size, PROT_NONE, kPrivate) : block.backing);
  // New memory is not zeroed.
  if (block.kind != Kind::imported) std::memset(block.backing, 0xcd, std::min(block.size, 4096UL));
  const std::lock_guard lock(mutex);
  block.id = ++last_id;
  blocks.emplace(block.address, block);
  return block.address;
}

CUdeviceptr allocate(Kind kind, size_t size) {
  constexpr size_t kCapacity = size_t{16} << 30;
  Block block{kind, current_context(), size};
  check_capture_safety();
  require(size > 0, CUDA_ERROR_INVALID_VALUE);
  require(size <= kCapacity, CUDA_ERROR_OUT_OF_MEMORY);
  if (kind == Kind::device) {
    block.pages = memfd_create("simulated-gpu", MFD_CLOEXEC);
    require(ftruncate(block.pages, static_cast<off_t>(size)) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  }
  return add(block);
}

Block starting_at(CUdeviceptr address) {
  const std::optional<Block> block = find(address);
  require(block && block->address == address, CUDA_ERROR_INVALID_VALUE);
  return *block;
}

// The addresses stay reserved, with no access, as they do in the real driver.
void drop(const Block& block) {
  const std::lock_guard lock(mutex);
  blocks.erase(block.address);
  map(block.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, block.backing);
  if (block.pages >= 0) close(block.pages);
}

void free_when_idle(CUdeviceptr address, bool pinned) {
  current_context();
  check_capture_safety();
  const Block block = starting_at(address);
  require(block.kind != Kind::imported && (block.kind == Kind::pinned) == pinned,
          CUDA_ERROR_INVALID_VALUE);
  const std::lock_guard lock(driver_lock());
  wait_for_streams(block.context);
  drop(block);
}

uint64_t inode_of(int fd) {
  struct stat facts = {};
  return fstat(fd, &facts) == 0 ? facts.st_ino : 0;
}

// For a copy, which may also use the host's pageable memory.
std::byte* copyable(CUdeviceptr address, size_t bytes) {
  const std::optional<Block> block = find(address);
  if (!block) return reinterpret_cast<std::byte*>(address);
  require(find(address, bytes).has_value(), CUDA_ERROR_INVALID_VALUE);
  return block->backing_of(address);
}

void answer(CUpointer_attribute question, void* to, CUdeviceptr address) {
  const std::optional<Block> block = find(address);
  const auto put = [to](auto value) { std::memcpy(to, &value, sizeof value); };
  const bool pinned = block && block->kind == Kind::pinned;
  switch (question) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put(number_of(block ? block->context : nullptr));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put(!block ? 0 : pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put(block && block->kind == Kind::managed ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put(block ? block->context->device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return put(block ? block->id : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put(block ? block->address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put(block ? block->size : 0);
    default:
      throw CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult finish_on_default_stream(CUresult started) {
  return started == CUDA_SUCCESS ? cuStreamSynchronize(nullptr) : started;
}

}  // namespace

std::byte* reach(CUcontext context, const void* address, size_t bytes) {
  if (bytes == 0) return nullptr;
  const std::optional<Block> block = find(number_of(address), bytes);
  const bool foreign = block && block->faults_on_host() && block->context != context &&
                       (context->peers >> block->context->device & 1) == 0;
  if (block && !foreign) return block->backing_of(number_of(address));
  std::fprintf(stderr, "simulated CUDA: a kernel on GPU %d cannot reach %zu bytes at %p\n",
               context->device, bytes, address);
  std::abort();
}

}  // namespace simulation

using namespace simulation;

void* simulated_cuda_backing(const void* device_address, size_t bytes) {
  const std::optional<Block> block = find(number_of(device_address), bytes);
  return block && block->faults_on_host() ? block->backing_of(number_of(device_address)) : nullptr;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return call([&] { *address = allocate(Kind::device, size); });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  return call([&] {
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, CUDA_ERROR_INVALID_VALUE);
    *address = allocate(Kind::managed, size);
  });
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) {
  return call([&] { *address = reinterpret_cast<void*>(allocate(Kind::pinned, size)); });
}

CUresult cuMemAllocHost(void** address, size_t size) { return cuMemHostAlloc(address, size, 0); }

CUresult cuMemFree(CUdeviceptr address) {
  return call([&] { free_when_idle(address, false); });
}

CUresult cuMemFreeHost(void* address) {
  return call([&] { free_when_idle(number_of(address), true); });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* questions, void** answers,
                                CUdeviceptr address) {
  return call([&] {
    for (unsigned i = 0; i < count; ++i) answer(questions[i], answers[i], address);
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute question, CUdeviceptr address) {
  return call([&] {
    require(find(address).has_value(), CUDA_ERROR_INVALID_VALUE);
    answer(question, data, address);
  });
}

// Pageable memory is finished with on return, which makes such a copy wait for its stream.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call([&] {
    if (bytes == 0) return;
    enqueue(stream, [to = copyable(to, bytes), from = copyable(from, bytes), bytes] {
      std::memmove(to, from, bytes);
    });
    const CUresult result = find(to) && find(from) ? CUDA_SUCCESS : cuStreamSynchronize(stream);
    require(result == CUDA_SUCCESS, result);
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return finish_on_default_stream(cuMemcpyAsync(to, from, bytes, nullptr));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return cuMemcpy(to, number_of(from), bytes);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return cuMemcpy(number_of(to), from, bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return call([&] {
    require(find(to, bytes).has_value(), CUDA_ERROR_INVALID_VALUE);
    enqueue(stream, [to = copyable(to, bytes), value, bytes] { std::memset(to, value, bytes); });
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return call([&] {
    current_context();
    const Block block = starting_at(address);
    require(block.kind == Kind::device, CUDA_ERROR_INVALID_VALUE);
    require(has("ipc"), CUDA_ERROR_NOT_SUPPORTED);
    const IpcHandle contents{IpcHandle::kMagic, inode_of(block.pages), block.size,
                             getpid(),          block.pages,           block.context->device};
    *handle = {};
    std::memcpy(handle, &contents, sizeof contents);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return call([&] {
    CUcontext context = current_context();
    IpcHandle contents = {};
    std::memcpy(&contents, &handle, sizeof contents);
    require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_ERROR_INVALID_VALUE);
    require(contents.magic == IpcHandle::kMagic, CUDA_ERROR_INVALID_HANDLE);
    require(contents.pid != getpid(), CUDA_ERROR_INVALID_CONTEXT);
    require(has("ipc"), CUDA_ERROR_NOT_SUPPORTED);
    require(contents.device == context->device || has("peer"), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    char path[64];
    std::snprintf(path, sizeof path, "/proc/%d/fd/%d", contents.pid, contents.pages);
    const int pages = open(path, O_RDWR | O_CLOEXEC);
    if (pages >= 0 && inode_of(pages) != contents.inode) close(pages);
    require(inode_of(pages) == contents.inode, CUDA_ERROR_INVALID_HANDLE);
    *address = add({Kind::imported, context, contents.size, pages});
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return call([&] {
    const Block block = starting_at(address);
    require(block.kind == Kind::imported, CUDA_ERROR_INVALID_VALUE);
    require(block.context == current_context(), CUDA_ERROR_INVALID_CONTEXT);
    drop(block);
  });
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, size_t size,
                                       CUmemRangeHandleType type, unsigned long long flags) {
  return call([&] {
    require(has("dma_buf"), CUDA_ERROR_NOT_SUPPORTED);
    const Block block = starting_at(address);
    require(block.kind == Kind::device && size <= block.size && size % getpagesize() == 0 &&
                type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0,
            CUDA_ERROR_INVALID_VALUE);
    *static_cast<int*>(handle) = fcntl(block.pages, F_DUPFD_CLOEXEC, 0);
  });
}
