#include "os/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace convoke::os {

SharedLibrary::SharedLibrary(std::string file, const std::string& need)
    : file_(std::move(file)), handle_(::dlopen(file_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* reason = ::dlerror();
  fail(CONVOKE_ERROR_UNSUPPORTED, "{} needs {}, which cannot be loaded: {}", need, file_,
       reason != nullptr ? reason : "no reason is given");
}

void* SharedLibrary::find(const char* name) const { return ::dlsym(handle_, name); }

void* SharedLibrary::require(const char* name) const {
  void* symbol = find(name);
  if (symbol == nullptr) fail(CONVOKE_ERROR_UNSUPPORTED, "{} lacks {}", file_, name);
  return symbol;
}

}  // namespace convoke::os
