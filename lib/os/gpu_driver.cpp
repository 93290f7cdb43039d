#include "os/gpu_driver.hpp"

#include <dlfcn.h>
#include <unistd.h>

namespace convoke::os {

bool may_have_cuda_driver() {
  // The second is the device of the Windows Subsystem for Linux.
  if (::access("/dev/nvidiactl", F_OK) == 0 || ::access("/dev/dxg", F_OK) == 0) return true;
  void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver != nullptr) ::dlclose(driver);
  return driver != nullptr;
}

}  // namespace convoke::os
