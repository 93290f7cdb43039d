// What the checks share. They know only NCCL's own header, and a few calls of CUDA's driver.
#pragma once

#include <nccl.h>

#include <functional>
#include <string>
#include <vector>

[[noreturn]] void fail(const char* file, int line, const char* condition);

#define EXPECT(condition) ((condition) ? void() : fail(__FILE__, __LINE__, #condition))
#define OK(call) EXPECT((call) == ncclSuccess)
#define REFUSED(call, text) EXPECT((call) == ncclInvalidArgument && last_error_has(text))

bool last_error_has(const std::string& text);

// Polls a communicator until it is no longer in progress.
ncclResult_t settle(ncclComm_t comm);

// The GPUs in use: none unless use_gpus was called.
void use_gpus();
int gpu_count();
void choose_gpu(int ordinal);
cudaStream_t make_stream();
cudaEvent_t make_event();
bool has_happened(cudaEvent_t event);  // or was never recorded

// Device memory once use_gpus was called. Only reading it waits for the stream.
class Memory {
 public:
  Memory(const void* content, size_t bytes, cudaStream_t stream);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  void write(const void* content);
  void read(void* content) const;

  void* const data;
  const size_t bytes;

 private:
  cudaStream_t stream_;
};

template <class T = float>
struct Buffer : Memory {
  Buffer(const std::vector<T>& content, cudaStream_t stream)
      : Memory(content.data(), content.size() * sizeof(T), stream) {}

  T* at(size_t index) const { return static_cast<T*>(data) + index; }

  std::vector<T> values() const {
    std::vector<T> content(bytes / sizeof(T));
    read(content.data());
    return content;
  }
};

struct Rank {
  int rank;
  int gpu;
  cudaStream_t stream;
  ncclComm_t comm;
};

// The ranks that this thread drives, of `size` in all.
struct World {
  // Calls for each rank, in a group if there are several.
  void together(const std::function<ncclResult_t(Rank&)>& call);

  int size;
  std::vector<Rank> ranks;
};

// This thread's ranks, of three, each with a stream but no communicator yet.
World world_of(const std::vector<int>& ranks);

// Checks that an allreduce among the world's ranks works.
void expect_sum(World& world);

void check_operations(World& world);
void check_lifetimes(World& world);
void check_misuse();
void check_growth();
void check_settings();
void check_streams();
