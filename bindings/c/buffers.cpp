// The C ABI: allocating and registering memory.
#include "memory/buffers.hpp"

#include "arguments.hpp"
#include "boundary.hpp"
#include "memory/regions.hpp"

using namespace convoke;
using namespace convoke::abi;

struct convoke_registration {
  Registration registration;
};

convoke_status convoke_buffer_allocate(convoke_memory memory, size_t bytes, void** buffer) {
  return guarded(nullptr, [&] {
    required(buffer, "buffer") = nullptr;
    if (memory < CONVOKE_MEMORY_HOST || memory > CONVOKE_MEMORY_MANAGED) {
      refuse("memory {} is not a convoke_memory", static_cast<int>(memory));
    }
    if (memory != CONVOKE_MEMORY_HOST) fail(CONVOKE_ERROR_UNSUPPORTED, "there is no CUDA driver");
    *buffer = allocate_buffer(bytes);
  });
}

convoke_status convoke_buffer_free(void* buffer) {
  return guarded(nullptr, [&] { free_buffer(buffer); });
}

convoke_status convoke_buffer_memory(const void* /*buffer*/, convoke_memory* memory) {
  return guarded(nullptr, [&] { required(memory, "memory") = CONVOKE_MEMORY_HOST; });
}

convoke_status convoke_buffer_register(const void* buffer, size_t bytes,
                                       convoke_registration** registration) {
  return guarded(nullptr, [&] {
    required(registration, "registration") = nullptr;
    const auto span = checked_span("buffer", buffer, 0, bytes, type_info(CONVOKE_UINT8));
    *registration = new convoke_registration{Registration(std::make_shared<Region>(span))};
  });
}

convoke_status convoke_buffer_deregister(convoke_registration* registration) {
  delete registration;
  return CONVOKE_OK;
}
