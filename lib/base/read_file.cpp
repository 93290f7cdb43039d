#include "base/read_file.hpp"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.hpp"

namespace convoke {

std::string read_file(const std::string& path) {
  constexpr size_t kMostMebibytes = 64;
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  std::string bytes;
  char piece[4096];
  while (file && std::ferror(file.get()) == 0 && std::feof(file.get()) == 0) {
    bytes.append(piece, std::fread(piece, 1, sizeof piece, file.get()));
    if (bytes.size() > kMostMebibytes << 20) {
      refuse("cannot read {}: it is longer than {} MiB", path, kMostMebibytes);
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    refuse("cannot read {}: {}", path, std::generic_category().message(errno));
  }
  return bytes;
}

}  // namespace convoke
