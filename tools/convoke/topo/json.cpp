#include "topo/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "topo/distances.hpp"

namespace convoke::tool {
namespace {

using Json = nlohmann::ordered_json;
using topology::kNoPart;
using topology::Machine;
using topology::Part;

// It rises when a field goes or changes its meaning, but not when one is added.
constexpr int kFormatVersion = 1;

template <class T>
Json or_null(const T& value) {
  return value == T() ? Json() : Json(value);
}

Json index_of(const Machine& machine, int part) {
  return part == kNoPart ? Json() : Json(machine.parts[part].index);
}

int package_of(const Machine& machine, int part) {
  while (part != kNoPart && machine.parts[part].kind != CONVOKE_PART_PACKAGE) {
    part = machine.parts[part].parent;
  }
  return part;
}

Json package(const Machine& machine, int number) {
  const Part& part = machine.parts[number];
  const auto is_inside = [&](int core) { return package_of(machine, core) == number; };
  return {{"index", part.index},
          {"model", or_null(part.model)},
          {"cores", std::ranges::count_if(machine.all(CONVOKE_PART_CORE), is_inside)},
          {"cpus", part.cpus}};
}

Json numa_node(const Machine& machine, int number) {
  const Part& part = machine.parts[number];
  return {{"index", part.index},
          {"package", index_of(machine, package_of(machine, number))},
          {"bytes", or_null(part.bytes)},
          {"cpus", part.cpus}};
}

Json device(const Machine& machine, const Part& part) {
  return {{"name", part.name},
          {"devices", part.devices},
          {"model", or_null(part.model)},
          {"pci_address", or_null(part.pci_address)},
          {"pcie_bits_per_second", or_null(part.pcie_bits_per_second)},
          {"numa_node", index_of(machine, part.numa_node)}};
}

Json nic(const Machine& machine, int number) {
  const Part& part = machine.parts[number];
  Json json = device(machine, part);
  json["rdma"] = part.rdma;
  json["down"] = part.down;
  json["bits_per_second"] = or_null(part.bits_per_second);
  return json;
}

Json gpu(const Machine& machine, int number) {
  const Part& part = machine.parts[number];
  Json json = {{"index", part.index}};
  json.update(device(machine, part));
  json["nearest_nic"] =
      part.nearest_nic == kNoPart ? Json() : Json(machine.parts[part.nearest_nic].name);
  for (const convoke_part_kind kind : {CONVOKE_PART_GPU, CONVOKE_PART_NIC}) {
    for (const int other : machine.all(kind)) {
      json["distances"][machine.parts[other].name] = distance_code(machine.distance(number, other));
    }
  }
  return json;
}

Json list(const Machine& machine, convoke_part_kind kind, Json (*describe)(const Machine&, int)) {
  std::vector<int> parts = machine.all(kind);
  std::ranges::sort(parts, {},
                    [&](int part) { return std::pair(machine.parts[part].index, part); });
  Json array = Json::array();
  for (const int part : parts) array.push_back(describe(machine, part));
  return array;
}

}  // namespace

std::string to_json(const Machine& machine) {
  const Json json = {{"format_version", kFormatVersion},
                     {"packages", list(machine, CONVOKE_PART_PACKAGE, package)},
                     {"numa_nodes", list(machine, CONVOKE_PART_NUMA_NODE, numa_node)},
                     {"gpus", list(machine, CONVOKE_PART_GPU, gpu)},
                     {"nics", list(machine, CONVOKE_PART_NIC, nic)}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace convoke::tool
