#include "network/conversation.hpp"

#include <sys/socket.h>

#include "network/sockets.hpp"

namespace convoke::network {

bool Conversation::say(std::string_view message) {
  return ::send(watch_.fd(), message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message);
}

void Conversation::hear(const Opening& opening, Listener listener) {
  keep_hearing(opening, "", std::move(listener));
}

void Conversation::keep_hearing(const Opening& opening, std::string heard, Listener listener) {
  watch_.when_readable(
      [this, opening, heard = std::move(heard), listener = std::move(listener)]() mutable {
        std::string part(opening.size - heard.size(), '\0');
        const ssize_t got = ::recv(watch_.fd(), part.data(), part.size(), 0);
        if (got == 0 || (got < 0 && !would_block())) return listener({});
        if (got > 0) heard.append(part, 0, got);
        if (opening.magic.empty() ? heard.size() == opening.size : opening.is_complete(heard)) {
          return listener(heard);
        }
        keep_hearing(opening, std::move(heard), std::move(listener));
      });
}

bool Conversation::has_closed() const {
  char byte = 0;
  const ssize_t got = ::recv(watch_.fd(), &byte, 1, MSG_PEEK);
  return got == 0 || (got < 0 && !would_block());
}

}  // namespace convoke::network
