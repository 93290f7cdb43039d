#include "os/huge_pages.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <string>

#include "base/parse.hpp"
#include "os/small_file.hpp"
#include "os/spare_memory.hpp"

namespace convoke::os {
namespace {

constexpr int kCollapse = 25;  // MADV_COLLAPSE, since Linux 6.1; glibc 2.36 lacks the name
constexpr size_t kPagesBetweenLooks = 16;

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
  size_t backed = 0;
  for (; page > 0 && backed + page <= mapping.size(); backed += page) {
    // The kernel does not refuse a segment that is too large, and other ranks may be filling theirs
    // too. So this checks now and then that there is memory to spare.
    const bool looks = backed / page % kPagesBetweenLooks == 0;
    if (looks && mapping.size() - backed > spare_memory() / 2) break;
    mapping[backed] = std::byte{0};  // the kernel refuses a range with no page in it
    if (::madvise(&mapping[backed], page, kCollapse) != 0) break;
  }
  return backed;
}

}  // namespace convoke::os
