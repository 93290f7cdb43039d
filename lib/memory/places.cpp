#include "memory/places.hpp"

#include <iterator>

#include "base/error.hpp"
#include "memory/cuda/driver.hpp"
#include "os/readable.hpp"

namespace convoke {

MemoryPlace locate(const void* address) {
  using namespace cuda;
  const Driver* loaded = loaded_driver();
  if (loaded == nullptr) return {};

  MemoryPlace place;
  unsigned type = 0;
  unsigned managed = 0;
  Address start = 0;
  size_t size = 0;
  int questions[] = {kPointerMemoryType, kPointerIsManaged,  kPointerContext,
                     kPointerOrdinal,    kPointerRangeStart, kPointerRangeSize};
  void* answers[] = {&type, &managed, &place.context, &place.ordinal, &start, &size};
  const Result result =
      loaded->pointer_attributes(std::size(questions), questions, answers, address_of(address));
  if (result != kSuccess) return {.cuda_is_running = result == kInvalidContext};
  place.cuda_is_running = true;
  place.allocation = {pointer_to(start), size};
  if (type == kHostMemory) place.memory = CONVOKE_MEMORY_PINNED;
  if (type == kDeviceMemory) place.memory = CONVOKE_MEMORY_DEVICE;
  if (managed != 0) place.memory = CONVOKE_MEMORY_MANAGED;
  return place;
}

MemoryPlace locate(std::string_view name, std::span<const std::byte> buffer) {
  if (buffer.empty()) return {};
  const void* address = buffer.data();
  const MemoryPlace place = locate(address);
  // The driver forgets what it has freed, so that passes for host memory.
  if (place.memory == CONVOKE_MEMORY_HOST && place.cuda_is_running && !os::is_readable(address)) {
    refuse("the {} buffer at {} is in neither host nor GPU memory: has it been freed?", name,
           address);
  }
  if (!place.is_on_gpu() || place.allocation.empty()) return place;
  const size_t room = place.allocation.data() + place.allocation.size() - buffer.data();
  if (buffer.size() > room) {
    refuse("the {} buffer runs past its GPU allocation: it needs {} bytes, and {} are left", name,
           buffer.size(), room);
  }
  return place;
}

}  // namespace convoke
