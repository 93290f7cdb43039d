#pragma once

#include <cerrno>
#include <span>
#include <string>

#include "memory/regions.hpp"
#include "transports/verbs/async_events.hpp"

namespace convoke::verbs {

// The registration of one of the caller's memory regions with a device.
struct Pin {
  Owned<ibv_mr> memory;  // null if it failed
  bool writable = false;
  std::string problem;
};

// An open device. It stays so for the life of the process, and any thread may use it.
class Device {
 public:
  // Throws an Error with the cause and the cure.
  static Device& open(const std::string& name);

  const std::string& name() const { return name_; }
  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  AsyncEvents& events() const { return events_; }

  // Takes what a libibverbs call has just returned. Throws if that is null.
  template <class Object>
  Owned<Object> own(Object* object, std::string_view action) const {
    if (object == nullptr) fail_to(action, errno);
    return Owned<Object>(object);
  }

  [[noreturn]] void fail_to(std::string_view action, int error) const;

  // Registers memory of the transport's own.
  Owned<ibv_mr> register_buffers(std::span<std::byte> bytes, int access) const;

  // Registers a region. That is tried only once, and the result lasts as long as the region.
  const Pin& pin(Region& region) const;

 private:
  explicit Device(ibv_device& device);

  ibv_mr* register_memory(std::span<std::byte> bytes, int access) const;
  Pin pin_host_memory(std::span<std::byte> bytes) const;
  Pin pin_gpu_memory(std::span<std::byte> bytes, const DevicePages& pages) const;

  std::string name_;
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
  os::HiddenFromChildren hidden_commands_;
  os::HiddenFromChildren hidden_events_;
  mutable AsyncEvents events_;
  ibv_device_attr limits_ = {};
};

}  // namespace convoke::verbs
