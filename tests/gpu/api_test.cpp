// The library's own declarations of the driver, against the toolkit's.
#include "memory/cuda/api.hpp"

#include <cudaTypedefs.h>

#include <type_traits>

namespace convoke::cuda {
namespace {

// An enum is passed as an int, and the library has its own struct for an IPC handle.
template <class Ours, class Theirs>
constexpr bool passes_as() {
  if constexpr (std::is_same_v<Ours, Theirs>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return passes_as<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else {
    return std::is_same_v<Ours, IpcHandle> && std::is_same_v<Theirs, CUipcMemHandle>;
  }
}

template <class... Ours, class... Theirs>
constexpr bool same_signature(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return (passes_as<Ours, Theirs>() && ...);
}

static_assert(sizeof(IpcHandle) == sizeof(CUipcMemHandle));

#define CHECK_CONSTANT(name, original, value) static_assert((name) == int{original}, #original);
CONVOKE_CUDA_CONSTANTS(CHECK_CONSTANT)

#define CHECK_FUNCTION(name, original, version, parameters) \
  static_assert(same_signature(Api{}.name, PFN_##original##_v##version{}), #original);
CONVOKE_CUDA_FUNCTIONS(CHECK_FUNCTION)

static_assert(same_signature(std::add_pointer_t<FindSymbol>{}, PFN_cuGetProcAddress_v12000{}));

}  // namespace
}  // namespace convoke::cuda
