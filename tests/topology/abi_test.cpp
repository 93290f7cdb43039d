#include <sched.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "convoke.h"
#include "support/catch.hpp"
#include "topology/placement.hpp"

namespace {

class Topology {
 public:
  explicit Topology(const char* machine) {
    const std::string file = machine == nullptr ? "" : std::string(MACHINES "/") + machine + ".xml";
    REQUIRE(convoke_topology_create(machine == nullptr ? nullptr : file.c_str(), &handle) ==
            CONVOKE_OK);
  }
  Topology(const Topology&) = delete;
  ~Topology() { convoke_topology_destroy(handle); }

  convoke_part part(int number) const {
    convoke_part found = CONVOKE_PART_INIT;
    REQUIRE(convoke_topology_part(handle, number, &found) == CONVOKE_OK);
    return found;
  }

  int number(const std::string& name) const {
    int found = 0;
    while (part(found).name != name) ++found;
    return found;
  }

  convoke_part part(const std::string& name) const { return part(number(name)); }
  std::string nearest_nic(const std::string& name) const {
    return part(part(name).nearest_nic).name;
  }

  convoke_distance distance(const std::string& from, const std::string& to) const {
    convoke_distance there = CONVOKE_DISTANCE_SELF;
    convoke_distance back = CONVOKE_DISTANCE_MACHINE;
    REQUIRE(convoke_topology_distance(handle, number(from), number(to), &there) == CONVOKE_OK);
    REQUIRE(convoke_topology_distance(handle, number(to), number(from), &back) == CONVOKE_OK);
    CHECK(there == back);
    return there;
  }

  convoke_topology* handle = nullptr;
};

int count_cores(const convoke_topology* topology) {
  int cores = 0;
  convoke_part part = CONVOKE_PART_INIT;
  for (int number = 0; convoke_topology_part(topology, number, &part) == CONVOKE_OK; ++number) {
    cores += part.kind == CONVOKE_PART_CORE;
  }
  return cores;
}

}  // namespace

TEST_CASE("parts come parents first, and refer to parts of the right kinds") {
  for (const char* machine : {"rails", "clustered", "bare", static_cast<const char*>(nullptr)}) {
    const Topology topology(machine);
    CHECK(topology.part(0).kind == CONVOKE_PART_MACHINE);
    CHECK(topology.part(0).parent == CONVOKE_NO_PART);
    for (int number = 1; number < convoke_topology_size(topology.handle); ++number) {
      const convoke_part part = topology.part(number);
      CHECK((part.parent >= 0 && part.parent < number));
      CHECK((part.name != nullptr && part.devices != nullptr && part.pci_address != nullptr));
      if (part.numa_node != CONVOKE_NO_PART) {
        CHECK(topology.part(part.numa_node).kind == CONVOKE_PART_NUMA_NODE);
      }
      if (part.nearest_nic != CONVOKE_NO_PART) {
        CHECK(topology.part(part.nearest_nic).kind == CONVOKE_PART_NIC);
      }
    }
  }
}

TEST_CASE("a part has its names, address, size and speed") {
  const Topology rails("rails");
  const convoke_part nic = rails.part("mlx5_5");
  CHECK(nic.flags == CONVOKE_PART_RDMA);
  CHECK(std::string(nic.devices) == "mlx5_5,ib5");
  CHECK(nic.numa_node == rails.number("NUMA 1"));
  CHECK(rails.part(nic.parent).bits_per_second == 256'000'000'000);
  CHECK(rails.part("eth0").flags == 0);
  CHECK(std::string(rails.part("GPU 0").pci_address) == "0000:01:00.0");
  CHECK(rails.part("NUMA 1").bytes == uint64_t{64} << 30);
  CHECK(rails.part("L2").bytes == 2 << 20);
}

TEST_CASE("every distance appears where it should") {
  const Topology rails("rails");
  CHECK(rails.distance("GPU 0", "GPU 0") == CONVOKE_DISTANCE_SELF);
  CHECK(rails.distance("GPU 0", "GPU 7") == CONVOKE_DISTANCE_NVLINK);
  CHECK(rails.distance("GPU 0", "mlx5_0") == CONVOKE_DISTANCE_ONE_SWITCH);
  CHECK(rails.distance("GPU 0", "mlx5_1") == CONVOKE_DISTANCE_SWITCHES);
  CHECK(rails.distance("GPU 0", "mlx5_2") == CONVOKE_DISTANCE_HOST_BRIDGE);
  CHECK(rails.distance("GPU 4", "mlx5_5") == CONVOKE_DISTANCE_NUMA_NODE);
  CHECK(rails.distance("GPU 0", "mlx5_4") == CONVOKE_DISTANCE_MACHINE);
  CHECK(rails.distance("GPU 0", "Core 0") == CONVOKE_DISTANCE_NUMA_NODE);
  CHECK(rails.distance("Core 0", "Core 4") == CONVOKE_DISTANCE_MACHINE);
}

TEST_CASE("an NVLink to a package reaches its cores, but not its devices") {
  const Topology oddities("oddities");
  CHECK(oddities.distance("GPU 0", "Core 0") == CONVOKE_DISTANCE_NVLINK);
  CHECK(oddities.distance("GPU 0", "Core 2") == CONVOKE_DISTANCE_MACHINE);
  CHECK(oddities.distance("GPU 0", "mlx4_0") == CONVOKE_DISTANCE_HOST_BRIDGE);
}

TEST_CASE("cores are spread over their nearest NICs") {
  const Topology rails("rails");
  for (int core = 0; core < 8; ++core) {
    CHECK(rails.nearest_nic("Core " + std::to_string(core)) == "mlx5_" + std::to_string(core));
  }
  CHECK(Topology("bare").part("Core 0").nearest_nic == CONVOKE_NO_PART);
}

TEST_CASE("bad arguments are refused") {
  const Topology bare("bare");
  const int size = convoke_topology_size(bare.handle);
  convoke_part part = CONVOKE_PART_INIT;
  convoke_distance distance = CONVOKE_DISTANCE_SELF;
  convoke_topology* none = bare.handle;
  for (const convoke_status status :
       {convoke_topology_create(nullptr, nullptr), convoke_topology_part(nullptr, 0, &part),
        convoke_topology_part(bare.handle, -1, &part),
        convoke_topology_part(bare.handle, size, &part),
        convoke_topology_part(bare.handle, 0, nullptr),
        convoke_topology_distance(nullptr, 0, 0, &distance),
        convoke_topology_distance(bare.handle, size, 0, &distance),
        convoke_topology_distance(bare.handle, 0, -1, &distance),
        convoke_topology_distance(bare.handle, 0, 0, nullptr),
        convoke_topology_create("/no/such.xml", &none)}) {
    CHECK(status == CONVOKE_ERROR_INVALID_ARGUMENT);
  }
  CHECK(std::string(convoke_last_error()) == "cannot read /no/such.xml: No such file or directory");
  CHECK(none == nullptr);
  CHECK(convoke_topology_size(nullptr) == -1);
  CHECK(convoke_topology_destroy(nullptr) == CONVOKE_OK);
}

TEST_CASE("a bound thread sees its one core, and stays bound") {
  const std::vector<int> cpus = convoke::topology::allowed_cpus();
  int cores = 0;
  std::vector<int> afterwards;
  std::thread([&] {
    cpu_set_t mask = {};
    CPU_SET(cpus.back(), &mask);
    sched_setaffinity(0, sizeof mask, &mask);
    convoke_topology* topology = nullptr;
    convoke_topology_create(nullptr, &topology);
    cores = count_cores(topology);
    convoke_topology_destroy(topology);
    afterwards = convoke::topology::allowed_cpus();
  }).join();
  CHECK(cores == 1);
  CHECK(afterwards == std::vector{cpus.back()});
}

TEST_CASE("hwloc leaves signal handlers and the environment alone") {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < 32; ++number) {
      struct sigaction action = {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  const Topology here(nullptr);
  CHECK((handlers() == before));
  CHECK(std::getenv("HWLOC_HIDE_ERRORS") == nullptr);
}
