#include "topology/nearness.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "support/catch.hpp"
#include "topology/discovery.hpp"
#include "topology/placement.hpp"

namespace convoke::topology {
namespace {

using Names = std::vector<std::string>;

Machine load(const std::string& name) { return read_machine(MACHINES "/" + name + ".xml"); }

Names for_cpus(const Machine& machine, const Names& names, const std::vector<int>& cpus,
               int rank = 0) {
  return nearest_first(machine, names, cpus, rank);
}

TEST_CASE("RDMA beats Ethernet at any distance, a dead port loses, and unknown names come last") {
  CHECK(for_cpus(load("shared"), {"veth9", "eth0", "mlx5_2", "mlx5_0:1"}, {0}) ==
        Names{"mlx5_0:1", "mlx5_2", "eth0", "veth9"});
}

TEST_CASE("ranks take turns at equal NICs") {
  const Machine rails = load("rails");
  const Names names = {"mlx5_0", "mlx5_4", "mlx5_5"};
  CHECK(for_cpus(rails, names, {8, 9}, 0) == Names{"mlx5_4", "mlx5_5", "mlx5_0"});
  CHECK(for_cpus(rails, names, {8, 9}, 1) == Names{"mlx5_5", "mlx5_4", "mlx5_0"});
  CHECK(for_cpus(rails, names, {8, 9}, -1).back() == "mlx5_0");
  for (int rank = 0; rank < 6; ++rank) {
    CHECK(for_cpus(rails, names, {0, 8}, rank).front() == names[rank % 3]);
  }
}

TEST_CASE("a GPU gets only the NICs that are equally near it, and ranks get different ones") {
  const Machine rails = load("rails");
  const std::string gpu = rails.parts[rails.all(CONVOKE_PART_GPU)[5]].pci_address;
  CHECK(nearest_few(rails, {"mlx5_0", "mlx5_4", "mlx5_5"}, 4, gpu, 0) == Names{"mlx5_5"});
  CHECK(nearest_few(rails, {"mlx5_0", "mlx5_4", "mlx5_6"}, 4, gpu, 0) == Names{"mlx5_4", "mlx5_6"});
  CHECK(nearest_few(rails, {"a", "b", "c", "d"}, 2, "", 0) == Names{"a", "b"});
  CHECK(nearest_few(rails, {"a", "b", "c", "d"}, 2, "", 1) == Names{"c", "d"});

  CHECK(are_on_different_numa_nodes(rails, "mlx5_0", gpu));
  CHECK_FALSE(are_on_different_numa_nodes(rails, "mlx5_4", gpu));
  CHECK_FALSE(are_on_different_numa_nodes(rails, "unknown", gpu));
}

TEST_CASE("among other NUMA nodes, the same package wins, and then the lower latency") {
  const Names names = {"mlx5_0", "mlx5_1"};
  const Machine clustered = load("clustered");
  const Machine large = load("large");
  for (const int rank : {0, 1}) {
    CHECK(for_cpus(clustered, names, {4}, rank).front() == "mlx5_0");
    CHECK(for_cpus(clustered, names, {8}, rank).front() == "mlx5_1");
    CHECK(for_cpus(large, names, {11 * 16}, rank).front() == "mlx5_0");
    CHECK(for_cpus(large, names, {12 * 16}, rank).front() == "mlx5_1");
  }
}

TEST_CASE("the faster of two equally near NICs wins") {
  Machine shared = load("shared");
  shared.parts[shared.nic_named("mlx5_0")].bits_per_second = 25'000'000'000;
  shared.parts[shared.nic_named("mlx5_1")].bits_per_second = 400'000'000'000;
  CHECK(for_cpus(shared, {"mlx5_0", "mlx5_1"}, {0}).front() == "mlx5_1");
}

TEST_CASE("a GPU gets its own NIC, however its address is spelled") {
  const Machine rails = load("rails");
  const Names names = {"mlx5_4", "mlx5_0", "mlx5_1", "mlx5_2"};
  REQUIRE(rails.parts[rails.gpu_at("0000:0b:00.0")].name == "GPU 2");
  CHECK(nearest_first(rails, names, "00000000:0B:00.0").front() == "mlx5_2");
  CHECK(nearest_first(rails, names, "0000:06:00.0") ==
        Names{"mlx5_1", "mlx5_0", "mlx5_2", "mlx5_4"});
  CHECK(std::ranges::is_permutation(nearest_first(rails, names, "no address"), names));
}

TEST_CASE("GPUs share equal NICs evenly") {
  const Machine shared = load("shared");
  Names chosen;
  for (const int gpu : shared.all(CONVOKE_PART_GPU)) {
    const Names names = {"mlx5_0", "mlx5_1"};
    chosen.push_back(nearest_first(shared, names, shared.parts[gpu].pci_address).front());
  }
  CHECK(chosen == Names{"mlx5_0", "mlx5_1", "mlx5_0", "mlx5_1"});
}

TEST_CASE("names that no machine knows still take turns") {
  CHECK(nearest_first({"fake0", "fake1"}, 1) == Names{"fake1", "fake0"});
  CHECK(nearest_first({"fake0", "fake1"}, "ffff:ff:1f.7") == Names{"fake0", "fake1"});
  CHECK(for_cpus(Machine(), {"fake0", "fake1"}, {0}, 1) == Names{"fake1", "fake0"});
  CHECK(nearest_first({}, 3).empty());
}

TEST_CASE("a narrowed machine keeps its devices, and its cores keep their NICs") {
  const Machine narrow = load("rails").within(std::vector{10});
  REQUIRE(narrow.all(CONVOKE_PART_CORE).size() == 1);
  const Part& core = narrow.parts[narrow.all(CONVOKE_PART_CORE).front()];
  CHECK(narrow.parts[core.nearest_nic].name == "mlx5_5");
  CHECK(narrow.parts[core.numa_node].name == "NUMA 1");
  CHECK(narrow.all(CONVOKE_PART_CACHE).size() == 2);
  const std::vector<int> gpus = narrow.all(CONVOKE_PART_GPU);
  CHECK(narrow.distance(gpus.at(0), gpus.at(7)) == CONVOKE_DISTANCE_NVLINK);
}

TEST_CASE("the cheap facts agree with hwloc's") {
  const Machine here = this_machine().within(std::vector{allowed_cpus().front()});
  std::vector<uint64_t> caches;
  for (const int cache : here.all(CONVOKE_PART_CACHE)) caches.push_back(here.parts[cache].bytes);
  const CacheSizes sizes = cache_sizes();
  CHECK(sizes.last_level_bytes == (caches.size() < 2 ? 0 : caches.front()));
  CHECK(sizes.private_bytes == (caches.size() < 2 ? 0 : caches[caches.size() - 2]));

  const int node = here.parts[here.all(CONVOKE_PART_CORE).front()].numa_node;
  CHECK((confined_numa_node() == -1 || confined_numa_node() == here.parts.at(node).index));
}

TEST_CASE("a mapping prefers a node exactly when the call says so") {
  constexpr size_t kBytes = 1 << 16;
  void* mapping = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK_FALSE(prefer_numa_node(mapping, kBytes, -1));
  CHECK_FALSE(prefer_numa_node(mapping, kBytes, 1000));
  const bool preferred = prefer_numa_node(mapping, kBytes, std::max(confined_numa_node(), 0));
  int mode = MPOL_DEFAULT;
  syscall(SYS_get_mempolicy, &mode, nullptr, 0, mapping, MPOL_F_ADDR);
  CHECK(preferred == (mode == MPOL_PREFERRED));
  munmap(mapping, kBytes);
}

}  // namespace
}  // namespace convoke::topology
