// The cluster file's text, in both directions.
#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/host_list.hpp"
#include "base/name_filter.hpp"
#include "base/parse.hpp"
#include "topology/cluster_file.hpp"
#include "topology/strict_json.hpp"

namespace convoke {
namespace {

using Json = nlohmann::json;

constexpr double kBitsPerGigabit = 1e9;
constexpr double kNanosecondsPerMicrosecond = 1e3;

// A value, and its place in the file.
class Node {
 public:
  Node(const Json& json, std::string place) : json_(json), place_(std::move(place)) {}

  [[noreturn]] void reject(std::string_view cause) const {
    refuse("at {}: {}", place_.empty() ? "the top level" : place_, cause);
  }

  std::optional<Node> find(const std::string& key) const {
    expect(json_.is_object(), "an object");
    if (!json_.contains(key)) return std::nullopt;
    return Node(json_[key], place_.empty() ? key : text("{}.{}", place_, key));
  }

  Node operator[](const std::string& key) const {
    if (const std::optional<Node> member = find(key)) return *member;
    reject(text("\"{}\" is missing", key));
  }

  void allow_only(std::initializer_list<std::string_view> keys) const {
    expect(json_.is_object(), "an object");
    for (const auto& member : json_.items()) {
      if (std::ranges::count(keys, member.key()) > 0) continue;
      std::string known;
      for (const std::string_view key : keys) known += text("{}{}", known.empty() ? "" : ", ", key);
      reject(text("unknown key \"{}\"; the keys are {}", parse::printable(member.key()), known));
    }
  }

  std::vector<Node> elements() const {
    expect(json_.is_array(), "a list");
    std::vector<Node> nodes;
    for (const Json& element : json_)
      nodes.emplace_back(element, text("{}[{}]", place_, nodes.size()));
    return nodes;
  }

  // A lone string stands for a list of one.
  std::vector<Node> strings() const { return json_.is_string() ? std::vector{*this} : elements(); }

  HostList host_list() const {
    expect(json_.is_string(), "a name in quotes");
    try {
      return HostList(json_.get_ref<const std::string&>());
    } catch (const Error& error) {
      reject(error.message);
    }
  }

  std::vector<std::string> interface_list() const {
    const std::string list = name();
    std::optional<std::vector<std::string>> entries;
    try {
      entries = name_filter::parse(list);
    } catch (const Error& error) {
      reject(error.message);
    }
    expect(entries.has_value(), "interfaces such as \"eno1\" or \"eno*,^eno2\"");
    return std::move(*entries);
  }

  std::string name() const {
    expect(json_.is_string(), "a name in quotes");
    std::string name(parse::trim(json_.get_ref<const std::string&>()));
    expect(!name.empty() && name == parse::printable(name, 255), "a name");
    return name;
  }

  double number(double least, double most) const {
    expect(json_.is_number() && json_.get<double>() >= least && json_.get<double>() <= most,
           text("a number from {} to {}", least, most));
    return json_.get<double>();
  }

  int count() const {
    const double value = number(1, 1e6);
    expect(value == std::floor(value), "a whole number");
    return static_cast<int>(value);
  }

 private:
  void expect(bool holds, std::string_view what) const {
    if (holds) return;
    const std::string found = json_.is_array()    ? "a list"
                              : json_.is_object() ? "an object"
                                                  : parse::printable(json_.dump(), 60);
    reject(text("expected {}, but found {}", what, found));
  }

  const Json& json_;
  std::string place_;
};

// A host, and the entry whose host list names it.
struct NamedHost {
  std::string name;
  const Node* entry = nullptr;
};

uint64_t count_hosts(const std::vector<Node>& entries) {
  uint64_t count = 0;
  for (const Node& entry : entries)
    count += std::min<uint64_t>(entry.host_list().size(), UINT32_MAX);
  return count;
}

std::vector<NamedHost> expand(const std::vector<Node>& entries) {
  std::vector<NamedHost> hosts;
  for (const Node& entry : entries) {
    for (std::string& name : entry.host_list().expand()) hosts.push_back({std::move(name), &entry});
  }
  return hosts;
}

LinkSpeed read_speed(const Node& link) {
  LinkSpeed speed;
  if (const auto rate = link.find("gbit_per_second")) {
    speed.bits_per_second = std::llround(rate->number(0.001, 1e5) * kBitsPerGigabit);
  }
  if (const auto latency = link.find("latency_microseconds")) {
    speed.latency_nanoseconds =
        std::llround(latency->number(0.001, 1e6) * kNanosecondsPerMicrosecond);
  }
  return speed;
}

class Reader {
 public:
  ClusterFile read(const Node& top) {
    if (const int version = top["version"].count(); version > ClusterFile::kVersion) {
      top["version"].reject(text("version {} needs a newer Convoke; this one reads version {}",
                                 version, ClusterFile::kVersion));
    }
    top.allow_only({"version", "hosts", "racks", "torus", "links", "management_interfaces"});
    if (const auto hosts = top.find("hosts")) read_hosts(*hosts);
    if (const auto racks = top.find("racks")) read_racks(*racks);
    if (const auto torus = top.find("torus")) read_torus(*torus);
    if (const auto links = top.find("links")) read_links(*links);
    if (const auto patterns = top.find("management_interfaces")) {
      for (const Node& list : patterns->strings()) {
        std::ranges::move(list.interface_list(),
                          std::back_inserter(cluster_.management_interfaces));
      }
    }
    return std::move(cluster_);
  }

 private:
  void read_hosts(const Node& hosts) {
    read_list(hosts);
    end_section(hosts, "hosts");
  }

  void read_racks(const Node& racks) {
    std::set<std::string> names;
    for (const Node& rack : racks.elements()) {
      rack.allow_only({"name", "hosts"});
      const std::string name = rack["name"].name();
      if (!names.insert(name).second) rack["name"].reject(text("two racks are named '{}'", name));
      cluster_.racks.push_back({name, read_list(rack["hosts"])});
      if (cluster_.racks.back().hosts.empty()) rack["hosts"].reject("a rack needs a host");
    }
    end_section(racks, "racks");
  }

  void read_torus(const Node& torus) {
    torus.allow_only({"shape", "hosts"});
    const std::vector<Node> axes = torus["shape"].elements();
    if (axes.empty() || axes.size() > ClusterFile::kMostAxes) {
      torus["shape"].reject(
          text("a torus has 1 to {} axes, not {}", ClusterFile::kMostAxes, axes.size()));
    }
    size_t places = 1;
    std::string shape;
    for (const Node& axis : axes) {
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

  void read_links(const Node& links) {
    links.allow_only({"default", "between_racks", "pairs"});
    for (const auto& [key, speed] : {std::pair{"default", &cluster_.default_link},
                                     std::pair{"between_racks", &cluster_.between_racks}}) {
      if (const auto link = links.find(key)) {
        link->allow_only({"gbit_per_second", "latency_microseconds"});
        *speed = read_speed(*link);
      }
    }
    if (const auto pairs = links.find("pairs")) read_pairs(*pairs);
  }

  void read_pairs(const Node& pairs) {
    std::set<std::pair<int, int>> seen;
    for (const Node& pair : pairs.elements()) {
      pair.allow_only({"hosts", "gbit_per_second", "latency_microseconds"});
      const std::vector<Node> entries = pair["hosts"].strings();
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
  std::vector<int> read_list(const Node& list) {
    const std::vector<Node> entries = list.strings();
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

  void end_section(const Node& section, std::string_view name) {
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
  std::string_view introduced_in_;
  std::set<int> in_section_;
};

// Left to itself, the parser keeps the last of two equal keys.
Json parse_json(std::string_view json) try {
  if (json.starts_with("\xff\xfe") || json.starts_with("\xfe\xff")) {
    refuse("at line 1: the text is UTF-16; save it as UTF-8");
  }
  std::vector<std::set<std::string>> open_objects;
  const auto watch_keys = [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(value.get<std::string>()).second) {
      refuse("at {}: the key appears twice in one object", parse::printable(value.dump()));
    }
    return true;
  };
  return Json::parse(to_strict_json(json), watch_keys);
} catch (const Json::exception& error) {
  // "[json.exception.parse_error.101] parse error at line 3, column 9: ..."
  const std::string_view what = error.what();
  const size_t place = what.find("at line");
  refuse("{}",
         parse::printable(what.substr(place != what.npos ? place : what.find("] ") + 2), 300));
}

Json write_speed(LinkSpeed speed) {
  Json link = Json::object();
  if (speed.bits_per_second != 0) link["gbit_per_second"] = speed.bits_per_second / kBitsPerGigabit;
  if (speed.latency_nanoseconds != 0) {
    link["latency_microseconds"] = speed.latency_nanoseconds / kNanosecondsPerMicrosecond;
  }
  return link;
}

}  // namespace

ClusterFile parse_cluster_file(std::string_view json, std::string_view path) try {
  return Reader().read(Node(parse_json(json), ""));
} catch (const Error& error) {
  refuse("cluster file {}, {}", path, error.message);
}

std::string to_json(const ClusterFile& cluster) {
  const auto names = [&](const std::vector<int>& hosts) {
    Json list = Json::array();
    for (const int host : hosts) list.push_back(cluster.hosts.at(host));
    return list;
  };
  Json top = {{"version", ClusterFile::kVersion}};
  if (!cluster.hosts.empty()) top["hosts"] = cluster.hosts;
  for (const ClusterFile::Rack& rack : cluster.racks) {
    top["racks"].push_back({{"name", rack.name}, {"hosts", names(rack.hosts)}});
  }
  if (!cluster.torus.shape.empty()) {
    top["torus"] = {{"shape", cluster.torus.shape}, {"hosts", names(cluster.torus.hosts)}};
  }
  if (cluster.default_link != LinkSpeed{})
    top["links"]["default"] = write_speed(cluster.default_link);
  if (cluster.between_racks != LinkSpeed{}) {
    top["links"]["between_racks"] = write_speed(cluster.between_racks);
  }
  for (const ClusterFile::Pair& pair : cluster.pairs) {
    Json link = write_speed(pair.speed);
    link["hosts"] = names({pair.first, pair.second});
    top["links"]["pairs"].push_back(std::move(link));
  }
  if (!cluster.management_interfaces.empty()) {
    top["management_interfaces"] = cluster.management_interfaces;
  }
  return top.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace convoke
