// What a library needs in order to stand in front of the real libibverbs, by LD_PRELOAD. Only one
// of its files may include this.
#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cstring>

#undef ibv_query_port

#define PRELOAD_EXPORT extern "C" [[gnu::visibility("default")]]

// Without the version, some C libraries find the oldest.
#define REAL_VERB(function, version) \
  reinterpret_cast<decltype(&(function))>(dlvsym(RTLD_NEXT, #function, "IBVERBS_" version))

// A program that loads libibverbs gets this library, whose handle also finds the real one's
// symbols. It cannot just take that name, under which the real one's providers look for it.
// NOLINTNEXTLINE(misc-definitions-in-headers)
PRELOAD_EXPORT void* dlopen(const char* file, int flags) noexcept {
  static const char anchor = 0;
  Dl_info self = {};
  if (file != nullptr && std::strcmp(file, "libibverbs.so.1") == 0 && dladdr(&anchor, &self) != 0) {
    file = self.dli_fname;
  }
  return reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"))(file, flags);
}
