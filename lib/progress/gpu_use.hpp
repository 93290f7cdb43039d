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
class Workspace;
namespace cuda {
class StreamMarker;
}

struct StreamOrder {
  cuda::Stream stream = nullptr;
  bool holds = false;  // the stream's later work waits for the call
};

struct NamedBuffer {
  std::string_view name;
  std::span<const std::byte> bytes;
};

struct GpuUse {
  // Null if the call needs no GPU. It refuses bad buffers and streams, and otherwise puts the call
  // on its stream, so nothing may refuse the call afterwards. `extra` is read only at the start.
  static std::unique_ptr<GpuUse> of(Lane& lane, std::span<const NamedBuffer> buffers,
                                    const std::optional<StreamOrder>& order,
                                    NamedBuffer extra = {});

  // Its stream's earlier work has ended.
  bool may_begin() const;

  bool has_on_gpu(const void* start) const;

  std::shared_ptr<Workspace> workspace;             // null if all its memory is the host's
  std::vector<std::span<const std::byte>> buffers;  // those on the GPU
  bool all_on_gpu = false;
  bool adopted = false;                        // by its lane
  std::shared_ptr<cuda::StreamMarker> marker;  // releases a held stream when the task ends
};

}  // namespace convoke
