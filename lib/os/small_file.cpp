#include "os/small_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/parse.hpp"
#include "os/descriptor.hpp"

namespace convoke::os {

std::string small_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  char bytes[4096];
  const ssize_t size = file ? ::read(file.get(), bytes, sizeof bytes) : 0;
  return std::string(parse::trim({bytes, size > 0 ? static_cast<size_t>(size) : 0}));
}

}  // namespace convoke::os
