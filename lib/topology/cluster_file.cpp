#include "topology/cluster_file.hpp"

#include <algorithm>

#include "base/parse.hpp"
#include "base/read_file.hpp"

namespace convoke {
namespace {

std::string_view without_domain(std::string_view name) { return name.substr(0, name.find('.')); }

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

std::vector<int> ClusterFile::site_of_host() const {
  std::vector<int> site_of(hosts.size());
  for (int site = 0; site < std::ssize(sites); ++site) {
    for (const int host : sites[site].hosts) site_of[host] = site;
  }
  return site_of;
}

ClusterFile read_cluster_file(const std::string& path) {
  return parse_cluster_file(read_file(path), path);
}

}  // namespace convoke
