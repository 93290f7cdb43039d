#include "memory/cuda/driver.hpp"

#include <atomic>
#include <memory>

#include "base/error.hpp"
#include "memory/cuda/kernel_image.hpp"
#include "os/library_watch.hpp"
#include "os/shared_library.hpp"

namespace convoke::cuda {
namespace {

constexpr int kOldestVersion = 12000;

constinit os::LibraryWatch cuda_watch;
std::atomic<const Driver*> the_driver = nullptr;

void find_functions(const os::SharedLibrary& library, Driver& driver) {
  FindSymbol* find_symbol = nullptr;
  library.load(find_symbol, "cuGetProcAddress_v2");
  const auto find = [&]<class Function>(Function*& function, const char* name, int version) {
    void* symbol = nullptr;
    find_symbol(name, &symbol, version, kLegacyStreamSymbols, nullptr);
    if (symbol == nullptr) fail(CONVOKE_ERROR_UNSUPPORTED, "the CUDA driver lacks {}", name);
    function = reinterpret_cast<Function*>(symbol);
  };
#define CONVOKE_FIND(name, original, version, parameters) find(driver.name, #original, version);
  CONVOKE_CUDA_FUNCTIONS(CONVOKE_FIND)
#undef CONVOKE_FIND
}

// Null for the stub. Even a driver that is too old must tell its memory from the host's.
std::unique_ptr<Driver> read_driver(const std::string& path) {
  const os::SharedLibrary library(path, "GPU memory");
  auto driver = std::make_unique<Driver>();
  const auto get_version = reinterpret_cast<Result (*)(int*)>(library.find("cuDriverGetVersion"));
  if (get_version == nullptr || get_version(&driver->version) != kSuccess) return nullptr;
  library.load(driver->pointer_attributes, "cuPointerGetAttributes");
  library.load(driver->current_context, "cuCtxGetCurrent");

  // A driver runs the kernels of any toolkit of its own major version, or of an earlier one.
  const int needed = std::max(kOldestVersion, kernel_image().toolkit_version / 1000 * 1000);
  if (driver->version < needed) {
    driver->problem = text("the CUDA driver is too old: it has CUDA {}, and this build needs {}",
                           describe_version(driver->version), describe_version(needed));
  } else if (kernel_image().data == nullptr) {
    driver->problem = "this build has no GPU kernels: build Convoke where CMake finds nvcc";
  } else {
    try {
      find_functions(library, *driver);
    } catch (const Error& error) {
      driver->problem = error.message;
    }
  }
  return driver;
}

}  // namespace

const Driver* loaded_driver() {
  const Driver* known = the_driver.load(std::memory_order_acquire);
  if (known != nullptr || !cuda_watch.may_be_loaded()) return known;
  const std::string path =
      cuda_watch.find([](std::string_view file) { return file.starts_with(kDriverLibrary); });
  if (path.empty()) return nullptr;
  std::unique_ptr<Driver> found = read_driver(path);
  if (!found) {
    cuda_watch.give_up();
    return nullptr;
  }
  return the_driver.compare_exchange_strong(known, found.get()) ? found.release() : known;
}

const Driver& driver() {
  const Driver* loaded = loaded_driver();
  if (loaded == nullptr)
    fail(CONVOKE_ERROR_UNSUPPORTED,
         "streams and GPU memory need a CUDA driver, and the program has loaded none");
  if (!loaded->problem.empty()) throw Error(CONVOKE_ERROR_UNSUPPORTED, loaded->problem);
  Context context = nullptr;
  if (loaded->current_context(&context) == kNotInitialized) {
    fail(CONVOKE_ERROR_UNSUPPORTED, "the program has not initialised CUDA in this process");
  }
  return *loaded;
}

void start_driver() {
  const os::SharedLibrary library("libcuda.so.1", "GPU memory");
  const Driver* loaded = loaded_driver();
  if (loaded == nullptr) fail(CONVOKE_ERROR_UNSUPPORTED, "libcuda.so.1 is the toolkit's stub");
  if (!loaded->problem.empty()) throw Error(CONVOKE_ERROR_UNSUPPORTED, loaded->problem);
  check(loaded->init(0), "initialise CUDA");
}

std::string describe_version(int version) {
  return text("{}.{}", version / 1000, version % 1000 / 10);
}

std::string describe(Result result) {
  const char* name = nullptr;
  loaded_driver()->error_name(result, &name);
  return name != nullptr ? name : text("CUDA error {}", result);
}

void check(Result result, std::string_view action) {
  if (result != kSuccess) fail(CONVOKE_ERROR_SYSTEM, "cannot {}: {}", action, describe(result));
}

Context current_context() {
  Context context = nullptr;
  check(driver().current_context(&context), "find the thread's GPU");
  return context;
}

Context primary_context(int ordinal) {
  int device = 0;
  Context context = nullptr;
  check(driver().device_at(&device, ordinal), text("find GPU {}", ordinal));
  check(driver().retain_primary_context(&context, device), text("open GPU {}", ordinal));
  return context;
}

InContext::InContext(Context context) {
  check(loaded_driver()->push_context(context), "enter the GPU's context");
  loaded_driver()->exchange_capture_mode(&capture_mode_);
}

InContext::~InContext() {
  Context context = nullptr;
  loaded_driver()->exchange_capture_mode(&capture_mode_);
  loaded_driver()->pop_context(&context);
}

}  // namespace convoke::cuda
