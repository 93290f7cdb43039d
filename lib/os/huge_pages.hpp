// Huge pages for shared memory, which most systems otherwise give only to private memory.
#pragma once

#include <cstddef>
#include <span>

namespace convoke::os {

// 0 if the kernel has none, or its administrator has turned them off.
size_t huge_page_size();

// Backs a new, zeroed mapping with huge pages at once, for as long as there are some to spare.
// Returns how many of its leading bytes have them. It must start at a multiple of their size.
size_t back_with_huge_pages(std::span<std::byte> mapping);

}  // namespace convoke::os
