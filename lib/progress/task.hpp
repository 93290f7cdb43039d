#pragma once

#include <list>
#include <memory>
#include <optional>

#include "base/call.hpp"
#include "memory/regions.hpp"
#include "progress/gpu_use.hpp"
#include "progress/request.hpp"

namespace convoke {

// One call in a lane. A blocking call keeps its task on the stack. The lane owns the task of an
// asynchronous call.
struct Task {
  virtual ~Task() = default;

  // False while its stream is busy with earlier work.
  virtual bool may_begin() const { return !gpu || gpu->may_begin(); }

  // The buffers to fill with a poison pattern if the call fails, so that later work on its stream
  // cannot mistake them for a result.
  virtual std::vector<std::span<std::byte>> outputs() const { return {}; }

  // For a trace.
  virtual std::string_view algorithm_name() const { return ""; }

  Call call;
  Duration timeout = kForever;
  Time started;  // left unset until something needs it, so that a quick call reads no clock
  Time began;    // when its turn came; set only if it is timed
  std::shared_ptr<Request> request;  // null in a blocking call

  std::list<Registration> registrations;  // of its buffers, for the length of the call
  std::unique_ptr<GpuUse> gpu;

  bool deadline_noted = false;  // its lane's next deadline takes this one into account
  bool must_fail = false;       // it is to fail, once the calls before it have ended
  bool done = false;
  std::optional<Error> error;

  Task* previous = nullptr;
  Task* next = nullptr;
};

// Tasks in the order made, linked through themselves so that a call allocates nothing.
class TaskList {
 public:
  Task* front() const { return front_; }
  Task* back() const { return back_; }
  bool empty() const { return front_ == nullptr; }

  void push_back(Task& task) {
    task.previous = back_;
    task.next = nullptr;
    (back_ != nullptr ? back_->next : front_) = &task;
    back_ = &task;
  }

  void remove(Task& task) {
    (task.previous != nullptr ? task.previous->next : front_) = task.next;
    (task.next != nullptr ? task.next->previous : back_) = task.previous;
  }

 private:
  Task* front_ = nullptr;
  Task* back_ = nullptr;
};

}  // namespace convoke
