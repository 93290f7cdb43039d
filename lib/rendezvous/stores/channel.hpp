// A client's connection to a store's server.
#pragma once

#include <string>
#include <string_view>

#include "os/descriptor.hpp"
#include "rendezvous/stores/waiter.hpp"

namespace convoke {

// The server hung up, fell silent or talks nonsense. Each store decides what that means.
struct ChannelBroken {
  std::string reason;
  bool timed_out = false;
};

class StoreChannel {
 public:
  StoreChannel(os::Descriptor socket, const Waiter& waiter)
      : socket_(std::move(socket)), waiter_(&waiter) {}

  // These throw ChannelBroken. Memory grows only as bytes arrive.
  void send(std::string_view bytes, Time until);
  std::string receive(size_t count, Time until);
  std::string receive_some(size_t most, Time until);

  std::string local_address() const;

 private:
  void wait_or_throw(short event, Time until) const;

  os::Descriptor socket_;
  const Waiter* waiter_;
};

}  // namespace convoke
