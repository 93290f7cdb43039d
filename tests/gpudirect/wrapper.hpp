// What the two wrappers share. Each lets a real RDMA stack reach the simulated driver's device
// memory, by checking a registration and giving the stack the pages behind it.
//
//   GPUDIRECT_WITHOUT  what to refuse, with commas between; each wrapper lists its features
//
// A broken rule ends the process with status 70. At exit, a wrapper prints how many bytes of device
// memory it saw travel: "gpudirect: sent by dma-buf 1024".
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "simulated_cuda.h"

#define GPUDIRECT_EXPORT extern "C" [[gnu::visibility("default")]]

namespace gpudirect {

inline void demand(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "gpudirect: %s\n", rule);
  std::_Exit(70);
}

inline bool has(const std::string& feature) {
  const char* missing = std::getenv("GPUDIRECT_WITHOUT");
  const std::string list = std::string(",") + (missing != nullptr ? missing : "") + ",";
  return list.find("," + feature + ",") == std::string::npos;
}

inline bool is_on_gpu(const void* address) { return simulated_cuda_backing(address, 1) != nullptr; }

inline void* backing_of(const void* address, size_t bytes) {
  void* backing = simulated_cuda_backing(address, bytes);
  demand(backing != nullptr, "a range does not lie within one allocation of device memory");
  return backing;
}

// Puts `replacement` into a library's table of operations, and keeps what was there in `original`.
template <class Function>
void intercept(Function*& entry, Function* replacement, Function*& original) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (entry == replacement) return;
  original = entry;
  entry = replacement;
}

class Tally {
 public:
  ~Tally() {
    for (const auto& [what, bytes] : bytes_)
      std::printf("gpudirect: %s %zu\n", what.c_str(), bytes);
  }

  void add(const std::string& what, size_t bytes) {
    const std::lock_guard lock(mutex_);
    bytes_[what] += bytes;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, size_t> bytes_;
};

inline Tally tally;

}  // namespace gpudirect
