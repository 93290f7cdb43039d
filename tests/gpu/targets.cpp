// Measures the GPU path against its three targets. Start it with `convoke run -n 2`. Both ranks use
// the first GPU. Its one argument, 256 by default, is the buffers' size in MiB.
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "base/error.hpp"
#include "base/time.hpp"
#include "base/types.hpp"
#include "memory/cuda/gpu.hpp"

namespace convoke {
namespace {

size_t bytes = size_t{256} << 20;

void require(convoke_status status) {
  if (status != CONVOKE_OK) throw Error(status, convoke_last_error());
}

std::byte* allocate(convoke_memory memory) {
  void* buffer = nullptr;
  require(convoke_buffer_allocate(memory, bytes, &buffer));
  return static_cast<std::byte*>(buffer);
}

void copy(void* to, const void* from) {
  cuda::check(cuMemcpyAsync(cuda::address_of(to), cuda::address_of(from), bytes, nullptr), "copy");
  cuda::check(cuStreamSynchronize(nullptr), "copy");
}

// The median of several runs, after one that warms up. With a communicator, all ranks run together.
double seconds(convoke_comm* comm, const std::function<void()>& run) {
  std::vector<double> times;
  for (int round = 0; round < 8; ++round) {
    if (comm != nullptr) require(convoke_barrier(comm, nullptr));
    const Time start = Clock::now();
    run();
    if (comm != nullptr) require(convoke_barrier(comm, nullptr));
    if (round > 0) times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void report(const std::string& what, double time, const char* peer, double peer_time,
            double target) {
  const double ratio = peer_time / time;
  std::printf("%-38s %8.3f ms; %-24s %8.3f ms: %5.2fx, target %.2fx, %s\n", what.c_str(),
              time * 1e3, peer, peer_time * 1e3, ratio, target, ratio >= target ? "met" : "MISSED");
}

// A sum of two moves three buffers' bytes, and a copy two.
void time_kernel(std::byte* first, std::byte* second, std::byte* out) {
  Device& gpu = cuda::Gpu::of(cuda::current_context());
  const double copying = seconds(nullptr, [&] { copy(out, first); });
  for (const convoke_dtype dtype : {CONVOKE_FLOAT32, CONVOKE_BFLOAT16, CONVOKE_FLOAT16}) {
    const DeviceTask task{.out = out,
                          .bytes = bytes,
                          .dtype = dtype,
                          .op = CONVOKE_SUM,
                          .divisor = 1,
                          .source_count = 2,
                          .sources = {first, second}};
    report(text("reduction kernel, {}", type_info(dtype).name),
           seconds(nullptr, [&] { gpu.wait(gpu.submit(task, &gpu)); }), "copying as many bytes",
           1.5 * copying, 0.85);
  }
}

void time_allreduce(convoke_comm* comm, std::byte* device, std::byte* pinned) {
  const auto sum = [&](std::byte* buffer, const convoke_options* options = nullptr) {
    require(
        convoke_allreduce(comm, buffer, buffer, bytes / 4, CONVOKE_FLOAT32, CONVOKE_SUM, options));
  };
  const double direct = seconds(comm, [&] { sum(device); });
  const double on_stream = seconds(comm, [&] {
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.flags = CONVOKE_OPTION_STREAM;
    sum(device, &options);
    cuda::check(cuStreamSynchronize(nullptr), "wait for the call");
  });
  const double staged = seconds(comm, [&] {
    copy(pinned, device);
    sum(pinned);
    copy(device, pinned);
  });
  if (convoke_comm_rank(comm) == 0) {
    report("allreduce, two ranks on one GPU", direct, "staged through the host", staged, 5);
    report("the same, on a stream", on_stream, "staged through the host", staged, 5);
  }
}

// One end is on the host, since two on a GPU would not be staged over shared memory.
void time_staging(convoke_comm* comm, const char* transport, std::byte* device, std::byte* pinned) {
  const bool sends = convoke_comm_rank(comm) == 0;
  const auto transfer = [&](std::byte* from, std::byte* to) {
    return seconds(comm, [&] {
      require(sends ? convoke_send(comm, from, bytes, CONVOKE_UINT8, 1, 0, nullptr)
                    : convoke_recv(comm, to, bytes, CONVOKE_UINT8, 0, 0, nullptr, nullptr));
    });
  };
  const double on_host = transfer(pinned, pinned);
  const double from_gpu = transfer(device, pinned);
  const double to_gpu = transfer(pinned, device);
  if (!sends) return;
  const double download = seconds(nullptr, [&] { copy(pinned, device); });
  const double upload = seconds(nullptr, [&] { copy(device, pinned); });
  const char* peer = "slower of copy and wire";
  report(text("staged from the GPU, over {}", transport), from_gpu, peer,
         std::max(on_host, download), 0.8);
  report(text("staged to the GPU, over {}", transport), to_gpu, peer, std::max(on_host, upload),
         0.8);
}

convoke_comm* join_over(const char* transport) {
  const convoke_setting setting = {"transports", transport};
  convoke_comm_config config = CONVOKE_COMM_CONFIG_INIT;
  config.settings = &setting;
  config.setting_count = 1;
  convoke_comm* comm = nullptr;
  require(convoke_comm_create(&config, &comm));
  if (convoke_comm_size(comm) != 2) refuse("this takes two ranks");
  return comm;
}

void measure() {
  cuda::start_driver();
  cuda::check(cuCtxSetCurrent(cuda::primary_context(0)), "use the GPU");
  std::byte* device = allocate(CONVOKE_MEMORY_DEVICE);
  std::byte* pinned = allocate(CONVOKE_MEMORY_PINNED);

  convoke_comm* over_shm = join_over("shm");
  convoke_comm* over_tcp = join_over("tcp");
  if (convoke_comm_rank(over_shm) == 0) {
    std::printf("%zu MiB on %s\n", bytes >> 20, cuda::Properties(0).name.c_str());
    time_kernel(device, allocate(CONVOKE_MEMORY_DEVICE), allocate(CONVOKE_MEMORY_DEVICE));
  }
  time_allreduce(over_shm, device, pinned);
  time_staging(over_shm, "shm", device, pinned);
  time_staging(over_tcp, "tcp", device, pinned);
  require(convoke_comm_destroy(over_shm));
  require(convoke_comm_destroy(over_tcp));
}

}  // namespace
}  // namespace convoke

int main(int argc, char** argv) try {
  if (argc > 1) convoke::bytes = std::strtoul(argv[1], nullptr, 10) << 20;
  convoke::measure();
  return 0;
} catch (const convoke::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
