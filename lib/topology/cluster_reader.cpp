// Reads a cluster file's text, and checks that its sections agree.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/host_list.hpp"
#include "base/name_filter.hpp"
#include "base/parse.hpp"
#include "topology/cluster_file.hpp"
#include "topology/json_node.hpp"

namespace convoke {
namespace {

using HostGroup = ClusterFile::HostGroup;

HostList host_list(const JsonNode& entry) {
  const std::string& list = entry.string();
  try {
    return HostList(list);
  } catch (const Error& error) {
    entry.reject(error.message);
  }
}

std::vector<std::string> interface_list(const JsonNode& entry) {
  const std::string list = entry.name();
  std::optional<std::vector<std::string>> patterns;
  try {
    patterns = name_filter::parse(list);
  } catch (const Error& error) {
    entry.reject(error.message);
  }
  entry.expect(patterns.has_value(), "interfaces such as \"eno1\" or \"eno*,^eno2\"");
  return std::move(*patterns);
}

// A host, and the entry whose host list names it.
struct NamedHost {
  std::string name;
  const JsonNode* entry = nullptr;
};

uint64_t count_hosts(const std::vector<JsonNode>& entries) {
  uint64_t count = 0;
  for (const JsonNode& entry : entries)
    count += std::min<uint64_t>(host_list(entry).size(), UINT32_MAX);
  return count;
}

std::vector<NamedHost> expand(const std::vector<JsonNode>& entries) {
  std::vector<NamedHost> hosts;
  for (const JsonNode& entry : entries) {
    for (std::string& name : host_list(entry).expand()) hosts.push_back({std::move(name), &entry});
  }
  return hosts;
}

LinkSpeed read_speed(const JsonNode& link) {
  LinkSpeed speed;
  if (const auto rate = link.find("gbit_per_second")) {
    speed.bits_per_second = std::llround(rate->number(0.001, 1e5) * LinkSpeed::kBitsPerGigabit);
  }
  if (const auto latency = link.find("latency_microseconds")) {
    speed.latency_nanoseconds =
        std::llround(latency->number(0.001, 1e6) * LinkSpeed::kNanosecondsPerMicrosecond);
  }
  return speed;
}

class Reader {
 public:
  ClusterFile read(const JsonNode& top) {
    if (const int version = top["version"].count(); version > ClusterFile::kVersion) {
      top["version"].reject(text("version {} needs a newer Convoke; this one reads version {}",
                                 version, ClusterFile::kVersion));
    }
    top.allow_only(
        {"version", "hosts", "racks", "sites", "torus", "links", "management_interfaces"});
    if (const auto hosts = top.find("hosts")) read_hosts(*hosts);
    if (const auto racks = top.find("racks")) cluster_.racks = read_groups(*racks, "rack");
    if (const auto sites = top.find("sites")) read_sites(*sites);
    if (const auto torus = top.find("torus")) read_torus(*torus);
    if (const auto links = top.find("links")) read_links(*links);
    if (const auto patterns = top.find("management_interfaces")) {
      for (const JsonNode& list : patterns->strings()) {
        std::ranges::move(interface_list(list), std::back_inserter(cluster_.management_interfaces));
      }
    }
    return std::move(cluster_);
  }

 private:
  void read_hosts(const JsonNode& hosts) {
    read_list(hosts);
    end_section(hosts, "hosts");
  }

  // Racks or sites, as `kind` says.
  std::vector<HostGroup> read_groups(const JsonNode& list, std::string_view kind) {
    std::vector<HostGroup> groups;
    std::set<std::string> names;
    for (const JsonNode& group : list.elements()) {
      group.allow_only({"name", "hosts"});
      const std::string name = group["name"].name();
      if (!names.insert(name).second) {
        group["name"].reject(text("two {}s are named '{}'", kind, name));
      }
      groups.push_back({name, read_list(group["hosts"])});
      if (groups.back().hosts.empty()) group["hosts"].reject(text("a {} needs a host", kind));
    }
    end_section(list, text("{}s", kind));
    return groups;
  }

  void read_sites(const JsonNode& sites) {
    cluster_.sites = read_groups(sites, "site");
    const std::vector<int> site_of = cluster_.site_of_host();
    for (const HostGroup& rack : cluster_.racks) {
      const int first = rack.hosts.front();
      for (const int host : rack.hosts) {
        if (site_of[host] == site_of[first]) continue;
        sites.reject(
            text("a rack lies within one site, but rack '{}' has '{}' in '{}' and '{}' in '{}'",
                 rack.name, cluster_.hosts[first], cluster_.sites[site_of[first]].name,
                 cluster_.hosts[host], cluster_.sites[site_of[host]].name));
      }
    }
  }

  void read_torus(const JsonNode& torus) {
    if (!cluster_.sites.empty()) {
      torus.reject("a torus cannot be divided into sites; remove \"torus\" or \"sites\"");
    }
    torus.allow_only({"shape", "hosts"});
    const std::vector<JsonNode> axes = torus["shape"].elements();
    if (axes.empty() || axes.size() > ClusterFile::kMostAxes) {
      torus["shape"].reject(
          text("a torus has 1 to {} axes, not {}", ClusterFile::kMostAxes, axes.size()));
    }
    size_t places = 1;
    std::string shape;
    for (const JsonNode& axis : axes) {
      places *= cluster_.torus.shape.emplace_back(axis.count());
      shape += text("{}{}", shape.empty() ? "" : "x", axis.count());
    }
    cluster_.torus.hosts = read_list(torus["hosts"]);
    if (cluster_.torus.hosts.size() != places) {
      torus["hosts"].reject(text("a {} torus has {} hosts, but {} are listed", shape, places,
                                 cluster_.torus.hosts.size()));
    }
    end_section(torus["hosts"], "torus");
  }

  void read_links(const JsonNode& links) {
    links.allow_only({"default", "between_racks", "between_sites", "pairs"});
    for (const auto& [key, speed] : {std::pair{"default", &cluster_.default_link},
                                     std::pair{"between_racks", &cluster_.between_racks},
                                     std::pair{"between_sites", &cluster_.between_sites}}) {
      if (const auto link = links.find(key)) {
        link->allow_only({"gbit_per_second", "latency_microseconds"});
        *speed = read_speed(*link);
      }
    }
    if (const auto pairs = links.find("pairs")) read_pairs(*pairs);
  }

  void read_pairs(const JsonNode& pairs) {
    std::set<std::pair<int, int>> seen;
    for (const JsonNode& pair : pairs.elements()) {
      pair.allow_only({"hosts", "gbit_per_second", "latency_microseconds"});
      const std::vector<JsonNode> entries = pair["hosts"].strings();
      if (const uint64_t count = count_hosts(entries); count != 2) {
        pair["hosts"].reject(text("a pair has 2 hosts, not {}", count));
      }
      const std::vector<NamedHost> ends = expand(entries);
      const int first = known_host(ends[0]);
      const int second = known_host(ends[1]);
      if (first == second) pair["hosts"].reject("both ends are the same host");
      if (!seen.insert(std::minmax(first, second)).second) pair.reject("this pair is listed twice");
      cluster_.pairs.push_back({first, second, read_speed(pair)});
    }
  }

  // The first section that lists hosts introduces them. Each later one must list the same.
  std::vector<int> read_list(const JsonNode& list) {
    const std::vector<JsonNode> entries = list.strings();
    if (in_section_.size() + count_hosts(entries) > ClusterFile::kMostHosts) {
      list.reject(text("a cluster has at most {} hosts", ClusterFile::kMostHosts));
    }
    std::vector<int> hosts;
    for (const NamedHost& host : expand(entries)) {
      const std::string name = parse::lower_case(host.name);
      if (introduced_in_.empty() && index_of_.try_emplace(name, index_of_.size()).second) {
        cluster_.hosts.push_back(name);
      }
      if (!in_section_.insert(hosts.emplace_back(known_host(host))).second) {
        host.entry->reject(text("host '{}' is listed twice", name));
      }
    }
    return hosts;
  }

  void end_section(const JsonNode& section, std::string_view name) {
    if (in_section_.empty()) return;
    for (int host = 0; host < std::ssize(cluster_.hosts); ++host) {
      if (in_section_.contains(host)) continue;
      section.reject(
          text("host '{}' is in \"{}\", but not here", cluster_.hosts[host], introduced_in_));
    }
    if (introduced_in_.empty()) introduced_in_ = name;
    in_section_.clear();
  }

  int known_host(const NamedHost& host) const {
    const auto found = index_of_.find(parse::lower_case(host.name));
    if (found != index_of_.end()) return found->second;
    host.entry->reject(text("unknown host '{}': it is not in \"{}\"", host.name,
                            introduced_in_.empty() ? "hosts" : introduced_in_));
  }

  ClusterFile cluster_;
  std::map<std::string, int> index_of_;
  std::string introduced_in_;
  std::set<int> in_section_;
};

}  // namespace

ClusterFile parse_cluster_file(std::string_view json, std::string_view path) try {
  return Reader().read(JsonNode::parse(json));
} catch (const Error& error) {
  refuse("cluster file {}, {}", path, error.message);
}

}  // namespace convoke
