#include "os/library_watch.hpp"

#include <dlfcn.h>

#include <vector>

namespace convoke::os {
namespace {

std::vector<std::string> loaded_paths() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, size_t, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  ::dl_iterate_phdr(add, &paths);
  return paths;
}

// Null if it has been unloaded since.
link_map* keep_loaded(const std::string& path) {
  void* handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* entry = nullptr;
  if (handle != nullptr) ::dlinfo(handle, RTLD_DI_LINKMAP, &entry);
  return entry;
}

}  // namespace

link_map LibraryWatch::placeholder;
link_map* const LibraryWatch::kSet = &placeholder;
link_map* const LibraryWatch::kUnset = nullptr;

// Threads that race here each store a link that is right, or that is set and so is looked at again.
std::string LibraryWatch::find(bool (*matches)(std::string_view file)) {
  const link_map* last = keep_loaded(loaded_paths().back());
  for (const std::string& path : loaded_paths()) {
    if (!matches(std::string_view(path).substr(path.rfind('/') + 1))) continue;
    keep_loaded(path);
    link_ = &kSet;
    return path;
  }
  if (last != nullptr) link_ = &last->l_next;
  return "";
}

void LibraryWatch::give_up() { link_ = &kUnset; }

}  // namespace convoke::os
