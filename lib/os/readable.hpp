#pragma once

namespace convoke::os {

// Whether the processor can read this address. It costs one short system call, and never faults.
bool is_readable(const void* address);

}  // namespace convoke::os
