#include "os/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace convoke::os {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> files, const std::string& need) {
  std::string first_reason;
  for (const char* file : files) {
    file_ = file;
    handle_ = ::dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    const char* reason = ::dlerror();
    if (first_reason.empty()) first_reason = reason != nullptr ? reason : "no reason is given";
  }
  fail(CONVOKE_ERROR_UNSUPPORTED, "{} needs {}, which cannot be loaded: {}", need, *files.begin(),
       first_reason);
}

void* SharedLibrary::find(const char* name) const { return ::dlsym(handle_, name); }

void* SharedLibrary::require(const char* name) const {
  void* symbol = find(name);
  if (symbol == nullptr) fail(CONVOKE_ERROR_UNSUPPORTED, "{} lacks {}", file_, name);
  return symbol;
}

}  // namespace convoke::os
