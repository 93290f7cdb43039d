// Shared buffers in huge pages. All of this holds, too, on a kernel that has none to give.
#include "os/huge_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <fstream>

#include "base/text.hpp"
#include "os/shared_memory.hpp"
#include "os/spare_memory.hpp"
#include "support/catch.hpp"

namespace convoke::os {
namespace {

size_t several_huge_pages() { return 2 * std::max(huge_page_size(), page_size()) + 100; }

size_t bytes_mapped_as_huge(const Mapping& mapping) {
  const std::string heading = text("{:x}-", reinterpret_cast<uintptr_t>(mapping.data()));
  const std::string field = "ShmemPmdMapped:";
  std::ifstream maps("/proc/self/smaps");
  bool is_found = false;
  for (std::string line; std::getline(maps, line);) {
    is_found = is_found || line.starts_with(heading);
    if (is_found && line.starts_with(field)) return 1024 * std::stoul(line.substr(field.size()));
  }
  return 0;
}

// Asks the kernel itself, and leaves it the page for the next request.
bool kernel_gives_huge_pages() {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE
  if (huge_page_size() == 0) return false;
  const Mapping probe = Mapping::of_segment(create_segment(huge_page_size()));
  REQUIRE(reinterpret_cast<uintptr_t>(probe.data()) % huge_page_size() == 0);
  *probe.data() = std::byte{1};
  madvise(probe.data(), probe.size(), kCollapse);
  return bytes_mapped_as_huge(probe) > 0;
}

TEST_CASE("a buffer has huge pages from the start, if the kernel gives any") {
  const size_t least = kernel_gives_huge_pages() ? huge_page_size() : 0;
  const Mapping buffer = Mapping::of_buffer(create_segment(several_huge_pages()));
  std::fill_n(buffer.data(), buffer.size(), std::byte{7});
  CHECK(bytes_mapped_as_huge(buffer) >= least);
}

TEST_CASE("a peer gets the huge pages that a buffer's owner has") {
  const size_t bytes = several_huge_pages();
  const Descriptor segment = create_segment(bytes);
  const Mapping owner = Mapping::of_segment(segment);
  const size_t backed = back_with_huge_pages({owner.data(), bytes});

  const Mapping peer = Mapping::of_segment(segment);
  CHECK(std::count(peer.data(), peer.data() + bytes, std::byte{0}) == static_cast<ssize_t>(bytes));
  CHECK(bytes_mapped_as_huge(peer) >= backed);
  owner.data()[bytes - 1] = std::byte{7};
  CHECK(peer.data()[bytes - 1] == std::byte{7});
}

TEST_CASE("a part of a huge page can be taken back from a peer") {
  const size_t page = page_size();
  const Descriptor segment = create_segment(several_huge_pages());
  const Mapping owner = Mapping::of_buffer(segment);
  const Mapping peer = Mapping::of_segment(segment);
  replace_pages({owner.data() + page, page});
  std::fill_n(peer.data(), peer.size(), std::byte{7});
  CHECK(std::count(owner.data(), owner.data() + owner.size(), std::byte{0}) ==
        static_cast<ssize_t>(page));
  CHECK(owner.data()[page] == std::byte{0});
}

TEST_CASE("a buffer that would take all the spare memory is not filled in advance") {
  const Mapping buffer = Mapping::of_buffer(create_segment(spare_memory() + several_huge_pages()));
  unsigned char is_resident = 1;
  REQUIRE(mincore(buffer.data(), page_size(), &is_resident) == 0);
  CHECK(is_resident == 0);
}

}  // namespace
}  // namespace convoke::os
