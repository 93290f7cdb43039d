#include "streams.hpp"

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/api/include/torch/version.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <thread>

#include "driver.hpp"
#include "memory.hpp"

namespace toy {
namespace {

constexpr int kMostDevices = 2;
constexpr int kPooledStreams = 8;
constexpr std::chrono::microseconds kLateness(200);

using Event = std::shared_future<void>;

thread_local std::array<c10::StreamId, kMostDevices> current_ids = {};

class Worker {
 public:
  Worker() {
    std::thread([this] { serve(); }).detach();
  }

  void add(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    added_.notify_one();
  }

 private:
  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      added_.wait(lock, [this] { return !tasks_.empty(); });
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::function<void()>> tasks_;
};

c10::Stream stream_with(c10::Device device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, device.has_index() ? device : current_device(), id);
}

// As in CUDA, the default stream's is null on every device.
void* handle_of(const c10::Stream& stream) {
  static auto& mutex = *new std::mutex;
  static auto& handles = *new std::map<std::pair<int, c10::StreamId>, void*>;
  const std::lock_guard lock(mutex);
  void*& handle = handles[{stream.device_index(), stream.id()}];
  if (handle == nullptr && stream.id() != 0) handle = driver::create_stream(stream.device_index());
  return handle;
}

Event& event_at(void* event) { return *static_cast<Event*>(event); }

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override {
    return driver::is_used() ? kMostDevices : 1;
  }
  c10::Device getDevice() const override { return current_device(); }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }
  void setDevice(c10::Device device) const override { driver::set_device(device.index()); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { setDevice(device); }

  c10::Stream getStream(c10::Device device) const override { return current_stream(device); }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream_with(device, 0); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool is_urgent) const override {
    static std::atomic<unsigned> taken = 0;
    return stream_with(device, 1 + (is_urgent ? kPooledStreams : 0) + taken++ % kPooledStreams);
  }
  c10::Stream getNewStream(c10::Device device, int) const override {
    return getStreamFromGlobalPool(device, false);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return stream_with(stream.device(),
                       std::exchange(current_ids.at(stream.device_index()), stream.id()));
  }
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 11
  void* getStreamNativeHandle(const c10::Stream stream) const override {
    return driver::is_used() ? handle_of(stream) : nullptr;
  }
#endif
  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    note_use(data, stream);
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    driver::check_not_capturing();
    enqueue(stream, [] {}).get();
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex,
              c10::EventFlag) const override {
    if (*event == nullptr) *event = new Event;
    event_at(*event) = enqueue(stream, [] {});
  }
  void block(void* event, const c10::Stream& stream) const override {
    enqueue(stream, [awaited = event_at(event)] { awaited.wait(); });
  }
  bool queryEvent(void* event) const override {
    driver::check_not_capturing();
    return event_at(event).wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  void synchronizeEvent(void* event) const override {
    driver::check_not_capturing();
    event_at(event).wait();
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
  }
};

void* last_graph = nullptr;

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

}  // namespace

c10::Device current_device() {
  return {kType, static_cast<c10::DeviceIndex>(driver::current_device())};
}

c10::Stream current_stream(c10::Device device) {
  if (!device.has_index()) device = current_device();
  return stream_with(device, current_ids.at(device.index()));
}

Event enqueue(c10::Stream stream, std::function<void()> task) {
  const auto packaged = std::make_shared<std::packaged_task<void()>>(std::move(task));
  const Event done = packaged->get_future();
  const auto run_late = [packaged] {
    std::this_thread::sleep_for(kLateness);
    (*packaged)();
  };
  if (driver::is_used()) {
    driver::enqueue(stream.device_index(), handle_of(stream), run_late);
  } else {
    static auto& workers = *new std::array<Worker, 1 + 2 * kPooledStreams>;
    workers.at(stream.id()).add(run_late);
  }
  return done;
}

// What __init__.py offers to tests. These work on the current stream.
extern "C" {

C10_EXPORT void toy_begin_capture() { driver::begin_capture(handle_of(current_stream())); }

C10_EXPORT void toy_end_capture() { last_graph = driver::end_capture(); }

C10_EXPORT void toy_replay() { driver::replay(last_graph, handle_of(current_stream())); }

}  // extern "C"

}  // namespace toy
