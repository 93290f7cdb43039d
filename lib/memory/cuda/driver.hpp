// The CUDA driver that the program has loaded.
#pragma once

#include <string>
#include <string_view>

#include "memory/cuda/api.hpp"

namespace convoke::cuda {

inline constexpr std::string_view kDriverLibrary = "libcuda.so";

struct Driver : Api {
  int version = 0;      // 13000 for CUDA 13.0
  std::string problem;  // if set, it can only tell memory apart
};

// Null unless the program has loaded a driver. The toolkit's stub is none.
const Driver* loaded_driver();

// Throws CONVOKE_ERROR_UNSUPPORTED unless a driver is loaded, initialised and usable.
const Driver& driver();

// Loads and initialises the driver, for a program that has no CUDA code of its own.
void start_driver();

// "13.0".
std::string describe_version(int version);

// "CUDA_ERROR_OUT_OF_MEMORY".
std::string describe(Result result);

// Throws "cannot <action>: <the result's name>" unless it is a success.
void check(Result result, std::string_view action);

// Null if the thread has none.
Context current_context();

// The context that the runtime API uses for this GPU. It is kept for good.
Context primary_context(int ordinal);

// Makes a context current, and keeps the thread's calls from spoiling another thread's capture.
class InContext {
 public:
  explicit InContext(Context context);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  int capture_mode_ = kRelaxedCapture;
};

}  // namespace convoke::cuda
