// A socket during its handshake. It reads no byte beyond the message that it waits for.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "network/event_loop.hpp"
#include "network/handshake.hpp"

namespace convoke::network {

class Conversation {
 public:
  // Gets the message, or nothing if the connection closed first. It may destroy the conversation.
  using Listener = std::function<void(std::string_view message)>;

  Conversation(EventLoop& loop, os::Descriptor socket) : watch_(loop, std::move(socket)) {}

  Watch& watch() { return watch_; }

  // A handshake's messages always fit the socket's buffer, so false means that it has closed.
  bool say(std::string_view message);

  void hear(const Opening& opening, Listener listener);
  void hear(size_t size, Listener listener) { hear(Opening{.size = size}, std::move(listener)); }

  bool has_closed() const;

 private:
  void keep_hearing(const Opening& opening, std::string heard, Listener listener);

  Watch watch_;
};

}  // namespace convoke::network
