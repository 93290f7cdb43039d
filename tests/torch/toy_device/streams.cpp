#include "streams.hpp"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

namespace toy {
namespace {

constexpr int kPooledStreams = 8;
constexpr std::chrono::microseconds kLateness(200);

using Event = std::shared_future<void>;

thread_local c10::StreamId current_id = 0;

class Worker {
 public:
  Worker() {
    std::thread([this] { serve(); }).detach();
  }

  Event add(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    added_.notify_one();
    return tasks_.emplace_back(std::move(task)).get_future();
  }

 private:
  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      added_.wait(lock, [this] { return !tasks_.empty(); });
      std::packaged_task<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::this_thread::sleep_for(kLateness);
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::packaged_task<void()>> tasks_;
};

c10::Stream stream_with(c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kType, 0), id);
}

Event& event_at(void* event) { return *static_cast<Event*>(event); }

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device getDevice() const override { return {kType, 0}; }
  c10::Device exchangeDevice(c10::Device) const override { return getDevice(); }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}

  c10::Stream getStream(c10::Device) const override { return current_stream(); }
  c10::Stream getDefaultStream(c10::Device) const override { return stream_with(0); }
  c10::Stream getStreamFromGlobalPool(c10::Device, bool is_urgent) const override {
    static std::atomic<unsigned> taken = 0;
    return stream_with(1 + (is_urgent ? kPooledStreams : 0) + taken++ % kPooledStreams);
  }
  c10::Stream getNewStream(c10::Device device, int) const override {
    return getStreamFromGlobalPool(device, false);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return stream_with(std::exchange(current_id, stream.id()));
  }
  void synchronizeStream(const c10::Stream& stream) const override {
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
    return event_at(event).wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  void synchronizeEvent(void* event) const override { event_at(event).wait(); }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
  }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

}  // namespace

c10::Stream current_stream() { return stream_with(current_id); }

Event enqueue(c10::Stream stream, std::function<void()> task) {
  static auto& workers = *new std::array<Worker, 1 + 2 * kPooledStreams>;
  return workers.at(stream.id()).add(std::move(task));
}

}  // namespace toy
