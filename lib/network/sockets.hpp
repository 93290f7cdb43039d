// Small helpers around socket calls.
#pragma once

#include <string>

#include "network/address.hpp"
#include "os/descriptor.hpp"

namespace convoke::network {

// Non-blocking, close-on-exec and without Nagle's delay, as are the sockets that it accepts. On
// failure it returns nothing and sets errno.
os::Descriptor open_tcp_socket(int family);

void set_option(int socket, int level, int option, int value);

// Why a connect has failed, or 0.
int pending_error(int socket);

// Of a TCP socket. The peer's is all zeros if it is not connected.
Endpoint own_end(int socket);
Endpoint peer_end(int socket);

// Whether an errno value means that the process or the system has no descriptor left.
bool is_out_of_descriptors(int code);

// Whether the call that has just failed should be repeated once the socket is ready.
bool would_block();

// An errno value as a lower-case clause.
std::string explain(int code);

}  // namespace convoke::network
