#include "os/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "base/aligned_buffer.hpp"
#include "base/error.hpp"
#include "base/write_signals.hpp"
#include "os/address_space.hpp"
#include "os/huge_pages.hpp"

namespace convoke::os {
namespace {

// A message with room for some bytes and one descriptor.
struct DescriptorMessage {
  explicit DescriptorMessage(size_t size) : part{bytes, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }

  char bytes[256] = {};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  iovec part;
  msghdr header = {};
};

size_t size_of(const Descriptor& segment) {
  struct stat status = {};
  if (::fstat(segment.get(), &status) != 0) fail_with_errno("read a shared segment's size");
  return static_cast<size_t>(status.st_size);
}

}  // namespace

Descriptor create_segment(size_t bytes) {
  reserve_standard_descriptors();
  Descriptor segment(::memfd_create("convoke", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const WriteSignalsDiscarded guard;
  // The seal spares readers a SIGBUS from a segment that shrinks.
  if (!segment || ::ftruncate(segment.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(segment.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    if (errno == EFBIG)
      fail(CONVOKE_ERROR_SYSTEM, "`ulimit -f` is too low for a shared segment of {} KiB",
           bytes / 1024);
    fail_with_errno("create a shared segment");
  }
  return segment;
}

Mapping::~Mapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

// A huge page can be mapped only at a multiple of its size.
Mapping Mapping::reserve(size_t bytes) {
  const size_t slack = bytes >= huge_page_size() ? huge_page_size() : 0;
  void* space = ::mmap(nullptr, bytes + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (space == MAP_FAILED) fail_with_errno("find room for a shared segment");
  if (slack == 0) return {space, bytes};
  const size_t lead = -reinterpret_cast<uintptr_t>(space) % slack;
  std::byte* data = static_cast<std::byte*>(space) + lead;
  if (lead > 0) ::munmap(space, lead);
  ::munmap(data + round_up(bytes, page_size()), slack - lead);
  return {data, bytes};
}

Mapping Mapping::map(const Descriptor& segment) {
  Mapping mapping = reserve(size_of(segment));
  if (::mmap(mapping.data_, mapping.size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             segment.get(), 0) == MAP_FAILED) {
    fail_with_errno("map a shared segment");
  }
  return mapping;
}

Mapping Mapping::of_segment(const Descriptor& segment) {
  check_spare_address_space(size_of(segment));
  Mapping mapping = map(segment);
  ::madvise(mapping.data_, mapping.size_, MADV_DONTFORK);
  // A core dump would fill in every untouched page.
  ::madvise(mapping.data_, mapping.size_, MADV_DONTDUMP);
  return mapping;
}

Mapping Mapping::of_buffer(const Descriptor& segment) {
  Mapping mapping = map(segment);
  ::madvise(mapping.data_, mapping.size_, MADV_HUGEPAGE);
  back_with_huge_pages({mapping.data_, mapping.size_});
  return mapping;
}

void Mapping::truncate(size_t bytes) {
  const size_t kept = round_up(bytes, page_size());
  if (kept < size_ && ::munmap(data_ + kept, size_ - kept) == 0) size_ = kept;
}

void Mapping::discard() { ::madvise(data_, size_, MADV_REMOVE); }

Mapping Mapping::anonymous(size_t bytes) {
  void* data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) fail_with_errno(text("allocate {} bytes", bytes));
  ::madvise(data, bytes, MADV_HUGEPAGE);
  return {data, bytes};
}

size_t page_size() { return static_cast<size_t>(::sysconf(_SC_PAGESIZE)); }

// They are MAP_SHARED like their neighbours, so that `fork` and `discard` treat them alike.
void replace_pages(std::span<const std::byte> bytes) {
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page_size();
  if (::mmap(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(),
             PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    fail_with_errno("replace a buffer's pages");
  }
}

bool send_descriptor(int socket, const Descriptor& descriptor) {
  DescriptorMessage message(1);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = descriptor.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  return ::sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

ReceivedDescriptor receive_descriptor(int socket) {
  DescriptorMessage message(sizeof DescriptorMessage::bytes);
  const ssize_t size = ::recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size <= 0) return {.closed = size == 0 || (errno != EAGAIN && errno != EINTR)};

  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    if ((message.header.msg_flags & MSG_CTRUNC) == 0) return {.any_bytes = true};
    return {.any_bytes = true, .descriptor = Descriptor()};
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return {.any_bytes = true, .descriptor = Descriptor(fd)};
}

void fail_for_lack_of_descriptors() {
  errno = EMFILE;
  fail_with_errno("receive a shared segment");
}

}  // namespace convoke::os
