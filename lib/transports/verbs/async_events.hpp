// A device's asynchronous events. Only they report that a queue has broken, since such a queue may
// give no more completions, or that a port's address has changed.
#pragma once

#include <atomic>
#include <string>

#include "os/doorbell.hpp"
#include "transports/verbs/library.hpp"

namespace convoke::verbs {

// The name of the event that has broken a queue, or null. Each queue has one as its context, which
// must outlive it.
using FatalEvent = std::atomic<const char*>;

// Any thread may use it.
class AsyncEvents {
 public:
  AsyncEvents(ibv_context* context, std::string device);

  // Handles every pending event.
  void read();

  // A descriptor that is readable while events are pending.
  int unread() const { return context_->async_fd; }

  // A descriptor that is signalled at each fatal event. It wakes the lanes that did not read the
  // event themselves.
  int fatal_news() const { return doorbell_.handle().fd; }

  const char* device_fault() const { return device_fault_; }
  uint32_t port_changes() const { return port_changes_; }

 private:
  FatalEvent* victim_of(const ibv_async_event& event);

  ibv_context* context_;
  std::string device_;
  os::Doorbell doorbell_;
  FatalEvent device_fault_ = nullptr;
  std::atomic<uint32_t> port_changes_ = 0;
};

}  // namespace convoke::verbs
