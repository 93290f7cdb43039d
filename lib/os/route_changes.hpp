// Notices that the kernel's routes may have changed.
#pragma once

#include "os/descriptor.hpp"

namespace convoke::os {

// A non-blocking socket that is readable after a change to a link, an address, a route or a rule.
Descriptor subscribe_to_route_changes();

// Makes that socket wait for the next change.
void discard_route_changes(int socket);

}  // namespace convoke::os
