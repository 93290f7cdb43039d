// What the GPU tests share. They use the driver as any program would, so they run on a real one
// too.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "abi/support.hpp"

namespace convoke::test {

// Throws unless it is a success.
void ok(CUresult result);

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

// Starts the driver, and makes a GPU current on this thread.
void use_gpu(int ordinal = 0);
int gpu_count();

// Memory that the test allocated, as a program would.
class Memory {
 public:
  Memory(convoke_memory kind, const void* contents, size_t bytes);
  template <class T>
  explicit Memory(const std::vector<T>& contents, convoke_memory kind = CONVOKE_MEMORY_DEVICE)
      : Memory(kind, contents.data(), contents.size() * sizeof(T)) {}
  Memory(const Memory&) = delete;
  ~Memory();

  uint8_t* data() const { return data_; }

  // Copies it after the stream's earlier work.
  template <class T = int32_t>
  std::vector<T> read(CUstream stream = nullptr) const {
    std::vector<T> contents(bytes_ / sizeof(T));
    copy_to(contents.data(), stream);
    return contents;
  }

 private:
  void copy_to(void* destination, CUstream stream) const;

  convoke_memory kind_;
  size_t bytes_;
  uint8_t* data_ = nullptr;
};

class Stream {
 public:
  Stream() { ok(cuStreamCreate(&handle_, CU_STREAM_NON_BLOCKING)); }
  Stream(const Stream&) = delete;
  ~Stream();

  operator CUstream() const { return handle_; }

  // The stream's later work waits for `unblock`. Only one stream may be blocked at a time.
  void block();
  void unblock() { blocked_ = false; }

  void fill(const Memory& memory, uint8_t byte, size_t bytes);
  bool is_busy() const { return cuStreamQuery(handle_) == CUDA_ERROR_NOT_READY; }

  // Options that order a call on it, with or without a request.
  convoke_options options(uint32_t flag = CONVOKE_OPTION_STREAM, Request* request = nullptr) const;

 private:
  CUstream handle_ = nullptr;
  std::atomic<bool> blocked_ = false;
};

// What `enqueue` gives the stream, to be run later.
class Graph {
 public:
  Graph(const Stream& stream, const std::function<void()>& enqueue,
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL);
  Graph(const Graph&) = delete;
  ~Graph() { cuGraphExecDestroy(executable_); }

  void launch(const Stream& stream) const { ok(cuGraphLaunch(executable_, stream)); }

 private:
  CUgraphExec executable_ = nullptr;
};

class Log {
 public:
  explicit Log(convoke_log_level level = CONVOKE_LOG_INFO);
  Log(const Log&) = delete;
  ~Log() { stop(); }

  std::string stop();

 private:
  std::string lines_;
};

inline constexpr int32_t kPoison = -1;
inline constexpr int32_t kBytesOfOne = 0x01010101;

using Numbers = std::vector<int32_t>;

// first, first + step, and so on.
Numbers ramp(size_t count, int first, int step = 1);

// Sums in place.
convoke_status sum(convoke_comm* comm, const Memory& memory, size_t count,
                   const convoke_options* options);

convoke_status sum_on(const Stream& stream, convoke_comm* comm, const Memory& memory, size_t count,
                      Request* request = nullptr, int64_t timeout_ms = 0);

convoke_gpu_path path_to(convoke_comm* comm, int peer);

// Counts of int32 that are staged, and that are sent in wide tiles.
inline constexpr size_t kFew = 50'001;
inline constexpr size_t kMany = 400'003;

}  // namespace convoke::test
