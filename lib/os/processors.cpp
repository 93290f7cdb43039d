#include "os/processors.hpp"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/hash.hpp"
#include "os/cgroups.hpp"
#include "os/small_file.hpp"

namespace convoke::os {
namespace {

// 0 if it cannot be read.
uint64_t inode_of(const std::string& path) {
  struct stat status = {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// "QUOTA PERIOD" as a number of CPUs. No limit is written "max" or "-1", and gives 0.
uint32_t parse_quota(const std::string& limit) {
  char* rest = nullptr;
  const long quota = std::strtol(limit.c_str(), &rest, 10);
  const long period = std::strtol(rest, nullptr, 10);
  return quota > 0 && period > 0 ? static_cast<uint32_t>((quota + period - 1) / period) : 0;
}

}  // namespace

std::vector<uint64_t> allowed_cpus() {
  constexpr size_t kMostCpus = 8192;  // Linux's own limit
  std::vector<uint64_t> mask(kMostCpus / 64);
  ::sched_getaffinity(0, kMostCpus / 8, reinterpret_cast<cpu_set_t*>(mask.data()));
  while (!mask.empty() && mask.back() == 0) mask.pop_back();
  return mask;
}

int current_cpu() { return ::sched_getcpu(); }

CpuQuota cpu_quota() {
  const auto [version_2, folders] = cgroups_of("cpu", "cpuacct");
  CpuQuota tightest;
  for (const std::string& folder : folders) {
    const uint32_t cpus = parse_quota(version_2 ? small_file(folder + "/cpu.max")
                                                : small_file(folder + "/cpu.cfs_quota_us") + " " +
                                                      small_file(folder + "/cpu.cfs_period_us"));
    if (cpus != 0 && (tightest.cpus == 0 || cpus <= tightest.cpus)) {
      tightest = {cpus, inode_of(folder)};
    }
  }
  return tightest;
}

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  ::gethostname(name, HOST_NAME_MAX);
  return name;
}

uint64_t host_identity() {
  std::string kernel = small_file("/proc/sys/kernel/random/boot_id");
  if (kernel.empty()) kernel = host_name();
  return mix(inode_of("/proc/thread-self/ns/net"), kernel);
}

}  // namespace convoke::os
