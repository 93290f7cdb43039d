// Each stream is a thread that puts its operations off by seeded amounts, so that streams that are
// not ordered against each other run in any order.
#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "simulation.hpp"

// A graph holds what one stream was given, and events play no part in it.
struct CUgraph_st {
  std::vector<std::function<void()>> operations;
};
struct CUgraphExec_st : CUgraph_st {};

namespace simulation {
namespace {

using Lock = std::unique_lock<std::mutex>;

auto& mutex = *new std::mutex;  // for all of this file's state

struct Stream;

// Just after a stream's first `count` operations.
struct Point {
  bool reached() const;
  void await(Lock& lock) const;

  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

struct Operation {
  std::vector<Point> after;
  std::function<void()> run;
};

struct Stream : std::enable_shared_from_this<Stream> {
  Point end() { return {shared_from_this(), done + waiting.size()}; }

  void run(unsigned seed) {
    std::minstd_rand random(seed);
    Lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return !waiting.empty() || destroyed; });
      if (waiting.empty()) return;
      const Operation operation = std::move(waiting.front());
      for (const Point& point : operation.after) point.await(lock);
      lock.unlock();
      if (random() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 300));
      if (operation.run) operation.run();
      lock.lock();
      waiting.pop_front();
      ++done;
      changed.notify_all();
    }
  }

  CUcontext context = nullptr;
  bool blocking = false;  // it and the default stream wait for each other
  bool destroyed = false;
  std::optional<CUstreamCaptureMode> capture;
  CUgraph_st captured;
  std::deque<Operation> waiting;
  uint64_t done = 0;
  std::condition_variable changed;
};

bool Point::reached() const { return !stream || stream->done >= count; }

void Point::await(Lock& lock) const {
  if (stream) stream->changed.wait(lock, [this] { return reached(); });
}

struct Event {
  CUcontext context;
  Point point;
};

auto& streams = *new std::map<CUstream, std::shared_ptr<Stream>>;
auto& default_streams = *new std::map<CUcontext, CUstream>;
auto& events = *new std::map<CUevent, Event>;
uintptr_t last_handle = 0x1000;
thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream create(bool blocking) {
  const auto stream = std::make_shared<Stream>();
  stream->context = current_context();
  stream->blocking = blocking;
  const unsigned seed = setting("SIMULATED_CUDA_SEED", 1) * 7919 + ++last_handle;
  std::thread([stream, seed] { stream->run(seed); }).detach();
  return streams.emplace(reinterpret_cast<CUstream>(last_handle), stream).first->first;
}

bool is_default(CUstream handle) {
  return handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

Stream& find(CUstream handle) {
  if (is_default(handle)) {
    CUstream& own = default_streams[current_context()];
    if (own == nullptr) own = create(true);
    handle = own;
  }
  require(streams.contains(handle), CUDA_ERROR_INVALID_HANDLE);
  return *streams[handle];
}

Event& find(CUevent handle) {
  require(events.contains(handle), CUDA_ERROR_INVALID_HANDLE);
  return events[handle];
}

// The ends of the streams that this one's next operation must follow, without being told to.
std::vector<Point> implied_order(CUstream handle) {
  const Stream& stream = find(handle);
  std::vector<Point> points;
  for (const auto& [other_handle, other] : streams) {
    if (!stream.blocking || !other->blocking || other->context != stream.context) continue;
    if (!is_default(handle) && other_handle != default_streams[stream.context]) continue;
    require(!other->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    points.push_back(other->end());
  }
  return points;
}

Point add(CUstream handle, std::function<void()> run, const Point& after = {}) {
  Stream& stream = find(handle);
  if (stream.capture) {
    stream.captured.operations.push_back(std::move(run));
    return {};
  }
  Operation operation{implied_order(handle), std::move(run)};
  operation.after.push_back(after);
  stream.waiting.push_back(std::move(operation));
  stream.changed.notify_all();
  return stream.end();
}

// What a stream must reach to count as idle.
std::vector<Point> ends_of(CUstream handle) {
  require(!find(handle).capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return is_default(handle) ? implied_order(handle) : std::vector{find(handle).end()};
}

CUresult locked_call(auto body) {
  return call([&] {
    Lock lock(mutex);
    body(lock);
  });
}

}  // namespace

void enqueue(CUstream stream, std::function<void()> operation, bool waits) {
  Lock lock(mutex);
  require(find(stream).context == current_context(), CUDA_ERROR_INVALID_HANDLE);
  const Point end = add(stream, std::move(operation));
  if (waits) end.await(lock);
}

void wait_for_streams(CUcontext context) {
  Lock lock(mutex);
  std::vector<Point> ends;
  for (const auto& [handle, stream] : streams) {
    if (stream->context == context) ends.push_back(stream->end());
  }
  for (const Point& end : ends) end.await(lock);
}

void check_capture_safety() {
  const Lock lock(mutex);
  for (const auto& [handle, stream] : streams) {
    require(thread_capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL ||
                stream->capture != CU_STREAM_CAPTURE_MODE_GLOBAL,
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

}  // namespace simulation

using namespace simulation;

CUresult cuCtxSynchronize() {
  return call([] { wait_for_streams(current_context()); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return locked_call([&](Lock&) {
    require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    *stream = create(flags == CU_STREAM_DEFAULT);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return locked_call([&](Lock&) {
    require(!is_default(stream), CUDA_ERROR_INVALID_HANDLE);
    find(stream).destroyed = true;
    find(stream).changed.notify_all();
    streams.erase(stream);
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return locked_call([&](Lock&) { *context = find(stream).context; });
}

CUresult cuStreamQuery(CUstream stream) {
  return locked_call([&](Lock&) {
    require(std::ranges::all_of(ends_of(stream), &Point::reached), CUDA_ERROR_NOT_READY);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return locked_call([&](Lock& lock) {
    for (const Point& end : ends_of(stream)) end.await(lock);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return locked_call([&](Lock&) {
    add(stream, [function, data] {
      in_host_function = true;
      function(data);
      in_host_function = false;
    });
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return locked_call([&](Lock&) {
    require(!is_default(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!find(stream).capture, CUDA_ERROR_ILLEGAL_STATE);
    find(stream).capture = mode;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return locked_call([&](Lock&) {
    require(std::exchange(find(stream).capture, {}).has_value(), CUDA_ERROR_ILLEGAL_STATE);
    *graph = new CUgraph_st(std::exchange(find(stream).captured, {}));
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call([&] { delete graph; });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return call([&] { *executable = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return locked_call([&](Lock&) {
    for (const auto& operation : executable->operations) add(stream, operation);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call([&] { delete executable; });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return locked_call([&](Lock&) {
    if (is_default(stream)) implied_order(stream);
    *status =
        find(stream).capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call([&] { std::swap(*mode, thread_capture_mode); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return locked_call([&](Lock&) {
    *event = reinterpret_cast<CUevent>(++last_handle);
    events[*event] = {current_context()};
  });
}

CUresult cuEventDestroy(CUevent event) {
  return locked_call([&](Lock&) { require(events.erase(event) == 1, CUDA_ERROR_INVALID_HANDLE); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return locked_call([&](Lock&) {
    require(find(event).context == find(stream).context, CUDA_ERROR_INVALID_HANDLE);
    find(event).point = add(stream, nullptr);
  });
}

CUresult cuEventQuery(CUevent event) {
  return locked_call([&](Lock&) { require(find(event).point.reached(), CUDA_ERROR_NOT_READY); });
}

CUresult cuEventSynchronize(CUevent event) {
  return locked_call([&](Lock& lock) { Point(find(event).point).await(lock); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return locked_call([&](Lock&) { add(stream, nullptr, find(event).point); });
}
