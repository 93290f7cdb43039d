// Everything that the library has one GPU do, in order, and the streams that wait for the library.
//
// The classic deadlock is a thread that calls the driver while a stream waits for that thread: the
// program may be inside the driver, waiting for the stream. So a stream is held by a kernel, the
// server, that also takes tasks through pinned memory. While any stream is held, tasks go that way
// and need no call. Otherwise each task is a launch, which can use the whole GPU.
#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/cuda/driver_thread.hpp"
#include "memory/cuda/kernels.hpp"
#include "memory/cuda/pool.hpp"
#include "memory/device.hpp"

namespace convoke::cuda {

// A launch of the serving kernel, and the memory that must outlast it.
struct Server {
  bool has_begun() const;
  bool all_blocks_have_reached(uint64_t order) const;
  bool is_idle() const;
  void add_ending(uint64_t bit) const;

  std::shared_ptr<Mailbox> mailbox;
  std::shared_ptr<Relay> relay;
  std::vector<std::shared_ptr<Output>> outputs;
  std::shared_ptr<Mailbox> followed;
  bool holds = false;  // it is in the queue's `holding_`, at `place`
  std::list<std::shared_ptr<Server>>::iterator place;
};
using ServerPtr = std::shared_ptr<Server>;

// Any thread may use it. It must never be destroyed.
class TaskQueue {
 public:
  TaskQueue(Context context, const Kernels& kernels, DriverThread& driver_thread);

  // As in Device. Until a task starts, a copy that continues it joins it.
  Ticket submit(const DeviceTask& task, const void* owner);
  bool done(Ticket ticket);
  void withdraw(const void* owner) noexcept;

  // A server counts as holding its stream from now on. It must be launched, or else cancelled.
  // Adding and launching call the driver.
  ServerPtr add_server(const StreamEvent::Options& options);
  void launch(const Server& server, Stream stream);
  void cancel(const ServerPtr& server);
  void release(const ServerPtr& server, const Server* followed = nullptr);

 private:
  struct Pending {
    DeviceTask task;
    const void* owner;
  };

  // These need the lock.
  void end_hold(const ServerPtr& server);
  void recycle_servers();
  void collect();
  bool start_next(Ticket wanted);
  void post_to(const ServerPtr& server);
  void call_helper();
  void check_for_faults();

  Context context_;
  const Kernels& kernels_;
  DriverThread& driver_thread_;
  Pool<Mailbox> mailboxes_{allocate_pinned};
  Pool<Output> outputs_{allocate_pinned};
  Pool<Relay> relays_{allocate_on_device};

  std::mutex mutex_;
  std::deque<Pending> pending_;
  Ticket started_ = 0;
  std::atomic<Ticket> finished_ = 0;
  uint64_t* last_launch_finished_ = nullptr;  // pinned
  ServerPtr busy_server_;                     // has the one task that is under way
  uint32_t polls_ = 0;

  std::list<ServerPtr> holding_;
  std::vector<ServerPtr> leaving_;  // they hold nothing, but their kernels may not have ended

  // A server on the library's own stream, for when no held stream has got as far as its own.
  std::future<void> helper_launch_;
  ServerPtr helper_;
};

}  // namespace convoke::cuda
