// Makes room for the descriptors of hundreds of communicators under the usual `ulimit -n` of 1024.
//
// That soft limit protects programs that use select(), which cannot take a higher number. So once
// half of the low numbers are taken, the library raises the limit and keeps its own descriptors
// above them.
#pragma once

namespace convoke::os {

// Takes a new descriptor, and gives the number that it has from now on, which is also above the
// standard streams. A failed call's -1 passes through, with its errno.
int renumber_descriptor(int fd);

// A rank that has run out of descriptors could not meet its peers, even to tell them so. A process
// that has used half of its hard limit therefore keeps a few in reserve, and frees them for each
// meeting. `hold_descriptor_reserve` throws if too few are left.
void hold_descriptor_reserve();
void free_descriptor_reserve();

}  // namespace convoke::os
