#include "os/huge_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "base/parse.hpp"
#include "os/small_file.hpp"

namespace convoke::os {
namespace {

constexpr int kCollapse = 25;  // MADV_COLLAPSE, since Linux 6.1; glibc 2.36 lacks the name

size_t free_bytes() {
  return static_cast<size_t>(::sysconf(_SC_AVPHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
}

}  // namespace

size_t huge_page_size() {
  static const size_t size = [] {
    const std::string folder = "/sys/kernel/mm/transparent_hugepage/";
    if (small_file(folder + "enabled").ends_with("[never]")) return uint64_t{0};
    return parse::number(small_file(folder + "hpage_pmd_size"), 1, SIZE_MAX).value_or(0);
  }();
  return size;
}

size_t back_with_huge_pages(std::span<std::byte> mapping) {
  const size_t page = huge_page_size();
  // Nothing refuses a segment that is too large for the machine, so filling one could exhaust it.
  if (page == 0 || mapping.size() < page || mapping.size() > free_bytes() / 2) return 0;
  size_t backed = 0;
  for (; backed + page <= mapping.size(); backed += page) {
    mapping[backed] = std::byte{0};  // the kernel refuses a range with no page in it
    if (::madvise(&mapping[backed], page, kCollapse) != 0) break;
  }
  return backed;
}

}  // namespace convoke::os
