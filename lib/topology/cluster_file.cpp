#include "topology/cluster_file.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.hpp"
#include "base/parse.hpp"

namespace convoke {
namespace {

std::string_view without_domain(std::string_view name) { return name.substr(0, name.find('.')); }

[[noreturn]] void refuse_to_read(const std::string& path) {
  refuse("cannot read the cluster file {}: {}", path, std::generic_category().message(errno));
}

}  // namespace

std::optional<int> ClusterFile::find_host(std::string_view name) const {
  const std::string wanted = parse::lower_case(name);
  if (const auto same = std::ranges::find(hosts, wanted); same != hosts.end()) {
    return same - hosts.begin();
  }
  const auto is_alike = [&](std::string_view host) {
    return without_domain(host) == wanted || host == without_domain(wanted);
  };
  if (std::ranges::count_if(hosts, is_alike) != 1) return std::nullopt;
  return std::ranges::find_if(hosts, is_alike) - hosts.begin();
}

ClusterFile read_cluster_file(const std::string& path) {
  constexpr size_t kMostMebibytes = 64;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) refuse_to_read(path);
  std::string json;
  char chunk[4096];
  while (const size_t size = std::fread(chunk, 1, sizeof chunk, file.get())) {
    json.append(chunk, size);
    if (json.size() > kMostMebibytes << 20) {
      refuse("cluster file {}: it is longer than {} MiB", path, kMostMebibytes);
    }
  }
  if (std::ferror(file.get()) != 0) refuse_to_read(path);
  return parse_cluster_file(json, path);
}

}  // namespace convoke
