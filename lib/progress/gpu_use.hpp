// What one call has to do with a GPU.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace convoke {

class Device;
class Lane;
class Request;
class StreamEvent;
struct Task;
class Workspace;

struct StreamOrder {
  void* stream = nullptr;
  bool holds = false;        // the stream's later work waits for the call
  bool one_kernel = false;   // every rank has promised to allow that
  bool has_request = false;  // through which other streams may be held
};

struct NamedBuffer {
  std::string_view name;
  std::span<const std::byte> bytes;
  bool is_output = false;
};

struct GpuUse {
  // Null if the call needs no GPU. It refuses bad buffers and streams. `extra` is read only at the
  // start.
  static std::unique_ptr<GpuUse> of(const Lane& lane, std::span<const NamedBuffer> buffers,
                                    const std::optional<StreamOrder>& order,
                                    NamedBuffer extra = {});

  // Its stream's earlier work has ended.
  bool may_begin() const;

  bool has_on_gpu(const void* start) const;

  Device* device = nullptr;
  std::shared_ptr<Workspace> workspace;             // set if the lane moves memory on the GPU
  std::vector<std::span<const std::byte>> buffers;  // those on the GPU
  bool all_on_gpu = false;
  bool reaches_output = false;  // a kernel can write it
  bool is_captured = false;     // its stream is being captured into a graph
  bool adopted = false;         // by its lane
  bool is_poisoned = false;
  std::shared_ptr<StreamEvent> event;  // its place in its stream
};

// Starts an asynchronous call, and gives it a place in its stream.
std::shared_ptr<Request> start_at_event(Lane& lane, std::unique_ptr<Task> task,
                                        const StreamOrder& order);

// Whether a call that has just started will itself return an error. Its stream then gets nothing.
bool fails_at_once(const Request& request, const StreamOrder& order);

// Whether a stream may go on to read the task's outputs, with no look at how it ended.
bool stream_may_read_outputs(const Task& task);

// For a task that has failed, and whose buffers nothing else touches any more. If a stream may read
// its outputs, no stream will go on before they have been filled with kPoisonByte.
void poison_outputs(Task& task) noexcept;

// Lets every stream that waits for the task go on.
void release_streams(const Task& task);

}  // namespace convoke
