#include "topo/outline.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "display/words.hpp"
#include "topo/distances.hpp"

namespace convoke::tool {
namespace {

using topology::kNoPart;
using topology::Machine;
using topology::Part;
using Parts = std::vector<int>;

class Outliner {
 public:
  explicit Outliner(const Machine& machine) : machine_(machine) {}

  // `alike` are all the parts that the outline stands for. Each of their parents holds `count` of
  // them.
  Outline describe(Parts alike, size_t count) const {
    std::vector<std::string> private_caches;
    while (is_private_cache(alike.front())) {
      const Part& cache = machine_.parts[alike.front()];
      private_caches.push_back(text("{} {}", cache.name, size_of(cache)));
      for (int& part : alike) part = machine_.children(part).front();
    }
    const Part& part = machine_.parts[alike.front()];
    Outline result{part.kind, part.rdma, title(alike, count), facts(alike)};
    if (part.kind == CONVOKE_PART_CORE) {
      result.facts.insert(result.facts.begin() + 1, joined(private_caches));
    }
    std::erase(result.facts, "");

    const Parts children = machine_.children(alike.front());
    for (size_t first = 0, end = 0; first < children.size(); first = end) {
      while (end < children.size() && shape(children[end]) == shape(children[first])) ++end;
      Parts cousins;
      for (const int parent : alike) {
        const Parts siblings = machine_.children(parent);
        cousins.insert(cousins.end(), siblings.begin() + first, siblings.begin() + end);
      }
      result.children.push_back(describe(cousins, end - first));
    }
    return result;
  }

 private:
  static std::string size_of(const Part& part) {
    return part.bytes == 0 ? "" : in_bytes(part.bytes);
  }

  static std::string rate(const char* prefix, uint64_t bits_per_second) {
    return bits_per_second == 0 ? "" : prefix + in_bit_rate(bits_per_second);
  }

  bool is_private_cache(int part) const {
    if (machine_.parts[part].kind != CONVOKE_PART_CACHE) return false;
    const Parts inside = machine_.children(part);
    return inside.size() == 1 &&
           (machine_.parts[inside[0]].kind == CONVOKE_PART_CORE || is_private_cache(inside[0]));
  }

  // Equal for parts that one outline can stand for. Devices are never folded together.
  std::string shape(int number) const {
    const Part& part = machine_.parts[number];
    if (part.kind >= CONVOKE_PART_BRIDGE) return text("#{}", number);
    std::string result = text("({} {} {} {}", static_cast<int>(part.kind), size_of(part),
                              part.cpus.size(), part.model);
    for (const int child : machine_.children(number)) result += shape(child);
    return result + ')';
  }

  std::string indices(const Parts& parts) const {
    std::vector<int> numbers;
    for (const int part : parts) numbers.push_back(machine_.parts[part].index);
    return in_ranges(numbers);
  }

  std::string title(const Parts& alike, size_t count) const {
    const Part& part = machine_.parts[alike.front()];
    switch (part.kind) {
      case CONVOKE_PART_PACKAGE:
        return text("Package{} {}", alike.size() == 1 ? "" : "s", indices(alike));
      case CONVOKE_PART_NUMA_NODE:
        return "NUMA " + indices(alike);
      case CONVOKE_PART_CACHE:
        return count == 1 ? part.name : text("{} x {}", count, part.name);
      case CONVOKE_PART_CORE:
        return counted(count, "core");
      case CONVOKE_PART_NIC:
        return "NIC " + joined(part.devices);
      default:
        return part.name;
    }
  }

  std::vector<std::string> facts(const Parts& alike) const {
    const Part& part = machine_.parts[alike.front()];
    const std::string bus = joined({part.pci_address, rate("PCIe ", part.pcie_bits_per_second)});
    switch (part.kind) {
      case CONVOKE_PART_MACHINE:
        return {totals()};
      case CONVOKE_PART_NUMA_NODE:
      case CONVOKE_PART_CACHE:
        return {size_of(part) + (alike.size() > 1 && part.bytes > 0 ? " each" : "")};
      case CONVOKE_PART_CORE:
        return core_facts(alike);
      case CONVOKE_PART_NIC:
        return {joined({part.rdma ? "RDMA" : "Ethernet", rate("", part.bits_per_second),
                        part.down ? "down" : ""}),
                part.model, bus};
      case CONVOKE_PART_GPU:
        return {part.model, bus, nvlinks(part), nearest_nic(alike.front())};
      default:
        return {part.model, bus};
    }
  }

  std::string totals() const {
    const auto count = [this](convoke_part_kind kind, const char* noun) {
      return counted(machine_.all(kind).size(), noun);
    };
    return joined({count(CONVOKE_PART_PACKAGE, "package"),
                   count(CONVOKE_PART_NUMA_NODE, "NUMA node"), count(CONVOKE_PART_CORE, "core"),
                   counted(machine_.parts.front().cpus.size(), "thread"),
                   count(CONVOKE_PART_GPU, "GPU"), count(CONVOKE_PART_NIC, "NIC")});
  }

  std::vector<std::string> core_facts(const Parts& cores) const {
    std::vector<int> cpus;
    for (const int core : cores) {
      cpus.insert(cpus.end(), machine_.parts[core].cpus.begin(), machine_.parts[core].cpus.end());
    }
    const size_t threads = cpus.size() / cores.size();
    return {threads > 1 ? text("{} threads{}", threads, cores.size() > 1 ? " each" : "") : "",
            text("CPU{} {}", cpus.size() == 1 ? "" : "s", in_ranges(cpus))};
  }

  std::string nvlinks(const Part& gpu) const {
    Parts gpus;
    std::vector<std::string> others;
    for (const int peer : gpu.nvlinks) {
      if (machine_.parts[peer].kind == CONVOKE_PART_GPU) {
        gpus.push_back(peer);
      } else {
        others.push_back(machine_.parts[peer].name);
      }
    }
    if (!gpus.empty()) others.insert(others.begin(), "GPU " + indices(gpus));
    return others.empty() ? "" : "NVLink to " + joined(others, " and ");
  }

  std::string nearest_nic(int gpu) const {
    const int nic = machine_.parts[gpu].nearest_nic;
    if (nic == kNoPart) return "";
    return text("nearest NIC {} ({})", machine_.parts[nic].name,
                distance_code(machine_.distance(gpu, nic)));
  }

  const Machine& machine_;
};

void add_lines(const Outline& outline, const std::string& indent, std::string& lines) {
  lines += joined({outline.title, joined(outline.facts, "; ")}, ": ") + '\n';
  for (const Outline& child : outline.children) {
    const bool is_last = &child == &outline.children.back();
    lines += indent + (is_last ? "└─ " : "├─ ");
    add_lines(child, indent + (is_last ? "   " : "│  "), lines);
  }
}

}  // namespace

Outline outline(const Machine& machine) { return Outliner(machine).describe({0}, 1); }

std::string to_text(const Outline& outline) {
  std::string lines;
  add_lines(outline, "", lines);
  return lines;
}

}  // namespace convoke::tool
