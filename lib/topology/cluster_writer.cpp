// Writes a cluster file's text in its one plain form.
#include <nlohmann/json.hpp>

#include "topology/cluster_file.hpp"

namespace convoke {
namespace {

using Json = nlohmann::json;

Json write_speed(LinkSpeed speed) {
  Json link = Json::object();
  if (speed.bits_per_second != 0) {
    link["gbit_per_second"] = speed.bits_per_second / LinkSpeed::kBitsPerGigabit;
  }
  if (speed.latency_nanoseconds != 0) {
    link["latency_microseconds"] =
        speed.latency_nanoseconds / LinkSpeed::kNanosecondsPerMicrosecond;
  }
  return link;
}

}  // namespace

std::string to_json(const ClusterFile& cluster) {
  const auto names = [&](const std::vector<int>& hosts) {
    Json list = Json::array();
    for (const int host : hosts) list.push_back(cluster.hosts.at(host));
    return list;
  };
  Json top = {{"version", ClusterFile::kVersion}};
  if (!cluster.hosts.empty()) top["hosts"] = cluster.hosts;
  for (const auto& [key, groups] :
       {std::pair{"racks", &cluster.racks}, std::pair{"sites", &cluster.sites}}) {
    for (const ClusterFile::HostGroup& group : *groups) {
      top[key].push_back({{"name", group.name}, {"hosts", names(group.hosts)}});
    }
  }
  if (!cluster.torus.shape.empty()) {
    top["torus"] = {{"shape", cluster.torus.shape}, {"hosts", names(cluster.torus.hosts)}};
  }
  for (const auto& [key, speed] : {std::pair{"default", cluster.default_link},
                                   std::pair{"between_racks", cluster.between_racks},
                                   std::pair{"between_sites", cluster.between_sites}}) {
    if (speed != LinkSpeed{}) top["links"][key] = write_speed(speed);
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
