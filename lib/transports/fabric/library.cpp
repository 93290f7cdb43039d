#include "transports/fabric/library.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "os/shared_library.hpp"

namespace convoke::fabric {
namespace {

// This loads the newest version of each symbol, whatever the version of our headers. That is safe,
// since the library allocates every fi_info and only ever appends fields. An older fi_dupinfo would
// make short copies, which the library's own providers would read past.
Library load() {
  const Shield shield;
  const os::SharedLibrary file("libfabric.so.1", "fabric");
  Library library = {};
  file.load(library.version, "fi_version");
  file.load(library.getinfo, "fi_getinfo");
  file.load(library.dupinfo, "fi_dupinfo");
  file.load(library.freeinfo, "fi_freeinfo");
  file.load(library.fabric, "fi_fabric");
  file.load(library.strerror, "fi_strerror");
  return library;
}

}  // namespace

const Library& Library::get() {
  static const Library library = load();
  return library;
}

std::string explain(ssize_t code) {
  return Library::get().strerror(static_cast<int>(std::abs(code)));
}

void check(ssize_t result, std::string_view action) {
  if (result >= 0) return;
  fail(CONVOKE_ERROR_SYSTEM, "libfabric cannot {}: {} (FI_LOG_LEVEL=warn may tell more)", action,
       explain(result));
}

Info copy_of(const fi_info* info) {
  Info copy(Library::get().dupinfo(info));
  if (!copy) throw std::bad_alloc();
  return copy;
}

}  // namespace convoke::fabric
