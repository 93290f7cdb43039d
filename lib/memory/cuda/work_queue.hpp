// Everything that the library has one GPU do, in order, and the streams that wait for the library.
//
// The classic deadlock is a thread that calls the driver while a stream waits for that thread: the
// program may be inside the driver, waiting for the stream. So a stream is held by a kernel that
// also takes orders through pinned memory, and while any is held, work goes that way and needs no
// call. Otherwise each work is a launch, which can use the whole GPU.
#pragma once

#include <atomic>
#include <deque>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "memory/cuda/errands.hpp"
#include "memory/cuda/kernels.hpp"

namespace convoke::cuda {

// Counts works from 1. Ticket 0 is always done.
using Ticket = uint64_t;

class WorkQueue;

// A launch of the serving kernel.
struct Server {
  bool has_finished(uint64_t order) const;

  Mailbox* mailbox;
  unsigned blocks;
};
using Servers = std::list<Server>;

// A place in one of the program's streams. One that holds its stream does so until it is dropped.
class StreamMarker {
 public:
  StreamMarker(WorkQueue& queue, Servers::iterator server) : queue_(queue), server_(server) {}
  StreamMarker(const StreamMarker&) = delete;
  StreamMarker& operator=(const StreamMarker&) = delete;
  ~StreamMarker();

  // The stream's earlier work has ended.
  bool reached() const;

 private:
  WorkQueue& queue_;
  Servers::iterator server_;
};

// Any thread may use it. It must never be destroyed.
class WorkQueue {
 public:
  WorkQueue(Context context, const Kernels& kernels, Errands& errands);

  // These two call the driver, so they are for the program's own threads, in the GPU's context.
  // Once a stream is held, any call of the driver may wait for it, even one that leaves the
  // context. So the marker must first go to whatever will drop it.
  std::shared_ptr<StreamMarker> mark(Stream stream);
  std::shared_ptr<StreamMarker> hold(Stream stream);

  // Work starts only when `done` is asked. Until then, a copy that continues the last one joins it.
  Ticket submit(const Work& work, const void* owner);
  bool done(Ticket ticket);
  void wait(Ticket ticket);

  // Once this returns, none of the owner's work touches memory.
  void withdraw(const void* owner) noexcept;

  // In the whole process, since the driver's locks are the process's.
  static bool any_stream_is_held();

 private:
  friend class StreamMarker;

  struct Pending {
    Work work;
    const void* owner;
  };

  Servers::iterator launch_server(Stream stream, bool holds);
  Servers::iterator add_server(bool holds);
  void release(Servers::iterator server);

  // These need the lock.
  void recycle_mailboxes();
  void collect();
  bool start_next(Ticket wanted);
  void post_to(Server& server);
  void call_helper();
  void check_for_faults();

  Context context_;
  const Kernels& kernels_;
  Errands& errands_;

  std::mutex mutex_;
  std::deque<Pending> pending_;
  Ticket started_ = 0;
  std::atomic<Ticket> finished_ = 0;
  uint64_t* last_launch_finished_ = nullptr;  // pinned
  const Server* busy_server_ = nullptr;       // has the one work that is under way
  uint32_t polls_ = 0;

  Servers holding_;
  Servers marking_;
  Servers leaving_;  // their kernels may not have ended
  std::vector<Mailbox*> free_mailboxes_;

  // A server on the library's own stream, for when no held stream has got as far as its own.
  std::future<void> helper_launch_;
  std::optional<Servers::iterator> helper_;
};

}  // namespace convoke::cuda
