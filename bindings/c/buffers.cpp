// The C ABI: allocating and registering memory.
#include "memory/buffers.hpp"

#include "boundary.hpp"
#include "communicator/arguments.hpp"
#include "memory/regions.hpp"
#include "memory/vendor.hpp"
#include "os/descriptor.hpp"

using namespace convoke;
using namespace convoke::abi;

// NICs reach a GPU only through the library's own buffers, so its memory needs no registration.
struct convoke_registration {
  std::optional<Registration> registration;
};

convoke_status convoke_buffer_allocate(convoke_memory memory, size_t bytes, void** buffer) {
  return guarded(nullptr, [&] {
    required(buffer, "buffer") = nullptr;
    if (memory < CONVOKE_MEMORY_HOST || memory > CONVOKE_MEMORY_MANAGED) {
      refuse("memory {} is not a convoke_memory", static_cast<int>(memory));
    }
    if (memory != CONVOKE_MEMORY_HOST) os::reserve_standard_descriptors();
    *buffer = memory == CONVOKE_MEMORY_HOST ? allocate_buffer(bytes)
                                            : vendor_in_use().allocate_buffer(memory, bytes);
  });
}

convoke_status convoke_buffer_free(void* buffer) {
  return guarded(nullptr, [&] {
    if (!vendor_in_use().free_buffer(buffer)) free_buffer(buffer);
  });
}

convoke_status convoke_buffer_memory(const void* buffer, convoke_memory* memory) {
  return guarded(nullptr, [&] { required(memory, "memory") = locate(buffer).memory; });
}

convoke_status convoke_buffer_register(const void* buffer, size_t bytes,
                                       convoke_registration** registration) {
  return guarded(nullptr, [&] {
    required(registration, "registration") = nullptr;
    const auto span = checked_span("buffer", buffer, 0, bytes, type_info(CONVOKE_UINT8));
    auto made = std::make_unique<convoke_registration>();
    if (!locate("registered", span).is_on_gpu()) {
      made->registration.emplace(std::make_shared<Region>(span));
    }
    *registration = made.release();
  });
}

convoke_status convoke_buffer_deregister(convoke_registration* registration) {
  delete registration;
  return CONVOKE_OK;
}
