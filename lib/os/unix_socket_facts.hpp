// What only Linux offers about Unix sockets, for code that opens them itself.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string_view>

namespace convoke::os {

// Fills in an address in the abstract namespace and returns its length. 107 bytes of the name fit.
socklen_t abstract_socket_address(std::string_view name, sockaddr_storage& address);

// The process at the other end of a Unix socket, or the one that made a socket pair.
std::optional<int> peer_process(int fd);

// Whether this is a Unix socket whose other end has this process's effective user.
bool leads_to_own_user(int fd);

}  // namespace convoke::os
