#include "os/descriptor.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "os/descriptor_limit.hpp"

namespace convoke::os {
namespace {

uint32_t generation = 0;  // written only in a child, before it has a second thread

class HiddenDescriptors {
 public:
  // Never destroyed, since the library's threads may close descriptors while the process exits.
  static HiddenDescriptors& instance() {
    static HiddenDescriptors& descriptors = *new HiddenDescriptors;
    return descriptors;
  }

  void mark(int fd, bool hidden) {
    const std::lock_guard lock(mutex_);
    if (static_cast<size_t>(fd) >= hidden_.size()) hidden_.resize(fd + 1);
    hidden_[fd] = hidden;
  }

 private:
  HiddenDescriptors() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] { instance().enter_child(); });
  }

  // Each descriptor is replaced rather than closed, so that its number is not used again while an
  // object inherited from the parent still refers to it.
  void enter_child() {
    ++generation;
    const int null = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; static_cast<size_t>(fd) < hidden_.size(); ++fd) {
      if (hidden_[fd] && ::dup3(null, fd, O_CLOEXEC) < 0) ::close(fd);
      hidden_[fd] = false;
    }
    ::close(null);
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::vector<bool> hidden_;
};

}  // namespace

// O_PATH allows neither reading nor writing.
void reserve_standard_descriptors() {
  int fd = 0;
  while (fd >= 0 && fd <= STDERR_FILENO) fd = ::open("/dev/null", O_PATH | O_CLOEXEC);
  if (fd >= 0) ::close(fd);
}

HiddenFromChildren::HiddenFromChildren(int fd) : fd_(fd) {
  if (fd_ >= 0) HiddenDescriptors::instance().mark(fd_, true);
}

HiddenFromChildren::~HiddenFromChildren() {
  if (fd_ >= 0) HiddenDescriptors::instance().mark(fd_, false);
}

Descriptor::Descriptor(int fd) : hidden_(renumber_descriptor(fd)) {}

Descriptor::~Descriptor() {
  const int fd = get();
  hidden_ = {};
  if (fd >= 0) ::close(fd);
}

uint32_t fork_generation() { return generation; }

}  // namespace convoke::os
