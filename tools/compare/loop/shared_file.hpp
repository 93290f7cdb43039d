// Memory that a job's ranks share with no library. It is named after their working folder.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>

// The name lasts as long as this object, so keep it until every rank has opened the file. The
// memory lasts for good.
class SharedFile {
 public:
  static constexpr size_t kHugePage = size_t{2} << 20;  // the memory starts on one

  SharedFile(const std::string& purpose, size_t bytes)
      : name_(("/" / std::filesystem::current_path().filename()).string() + purpose) {
    const int file = shm_open(name_.c_str(), O_CREAT | O_RDWR, 0600);
    if (ftruncate(file, static_cast<off_t>(bytes)) == 0) {
      auto* space = static_cast<char*>(
          mmap(nullptr, bytes + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      if (space != MAP_FAILED) {
        memory_ = mmap(space + -reinterpret_cast<uintptr_t>(space) % kHugePage, bytes,
                       PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
      }
    }
    close(file);
    if (memory_ == MAP_FAILED) throw std::runtime_error("cannot share " + name_);
  }
  SharedFile(const SharedFile&) = delete;
  ~SharedFile() { shm_unlink(name_.c_str()); }

  void* memory() const { return memory_; }

 private:
  std::string name_;
  void* memory_ = MAP_FAILED;
};
