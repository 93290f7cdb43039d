// The store behind this process's unique ids.
#pragma once

#include "meeting/ticket.hpp"

namespace convoke::nccl {

// The first call starts the server, which lasts as long as the process.
Ticket issue_ticket();

}  // namespace convoke::nccl
