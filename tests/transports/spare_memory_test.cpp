// The cgroups here are plain folders.
#include "os/spare_memory.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/catch.hpp"

namespace convoke::os {
namespace {

namespace fs = std::filesystem;

TEST_CASE("spare memory is what the tightest cgroup has left, with its idle cache") {
  const fs::path parent =
      fs::temp_directory_path() / ("convoke-cgroup-" + std::to_string(getpid()));
  const fs::path own = parent / "own";
  fs::create_directories(own);
  Cgroups cgroups{true, {own, parent}};

  std::ofstream(own / "memory.max") << "max\n";
  CHECK(spare_memory(cgroups) > 1'000'000);

  std::ofstream(parent / "memory.max") << "9000\n";
  std::ofstream(parent / "memory.current") << "8000\n";
  std::ofstream(parent / "memory.stat") << "anon 1\ninactive_file 500\nactive_file 70\n";
  CHECK(spare_memory(cgroups) == 1500);

  std::ofstream(own / "memory.max") << "4000\n";
  std::ofstream(own / "memory.current") << "4100\n";
  CHECK(spare_memory(cgroups) == 0);

  cgroups.version_2 = false;
  std::ofstream(parent / "memory.limit_in_bytes") << "9223372036854771712\n";
  std::ofstream(own / "memory.limit_in_bytes") << "7000\n";
  std::ofstream(own / "memory.usage_in_bytes") << "3000\n";
  std::ofstream(own / "memory.stat") << "cache 9\ninactive_file 1\ntotal_inactive_file 200\n";
  CHECK(spare_memory(cgroups) == 4200);
  fs::remove_all(parent);
}

}  // namespace
}  // namespace convoke::os
