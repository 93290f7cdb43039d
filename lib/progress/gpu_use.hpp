// What one call has to do with a GPU.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "memory/cuda/api.hpp"

namespace convoke {

class Lane;
class Request;
struct Task;
class Workspace;
namespace cuda {
class Gpu;
class StreamMarker;
}  // namespace cuda

struct StreamOrder {
  cuda::Stream stream = nullptr;
  bool holds = false;  // the stream's later work waits for the call
};

struct NamedBuffer {
  std::string_view name;
  std::span<const std::byte> bytes;
};

struct GpuUse {
  // Null if the call needs no GPU. It refuses bad buffers and streams. `extra` is read only at the
  // start.
  static std::unique_ptr<GpuUse> of(Lane& lane, std::span<const NamedBuffer> buffers,
                                    const std::optional<StreamOrder>& order,
                                    NamedBuffer extra = {});

  // Its stream's earlier work has ended.
  bool may_begin() const;

  bool has_on_gpu(const void* start) const;

  cuda::Gpu* device = nullptr;
  std::shared_ptr<Workspace> workspace;             // null if all its memory is the host's
  std::vector<std::span<const std::byte>> buffers;  // those on the GPU
  bool all_on_gpu = false;
  bool adopted = false;                        // by its lane
  std::shared_ptr<cuda::StreamMarker> marker;  // releases a held stream when the task ends
};

// Puts an asynchronous call on its stream, and starts it.
std::shared_ptr<Request> start_on_stream(Lane& lane, std::unique_ptr<Task> task,
                                         const StreamOrder& order);

}  // namespace convoke
