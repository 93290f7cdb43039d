// Memory that a job's ranks share with no library. It is named after their working folder.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <stdexcept>
#include <string>

// The name lasts as long as this object, which must wait for every rank. The memory lasts for good.
class SharedFile {
 public:
  SharedFile(const std::string& purpose, size_t bytes)
      : name_(("/" / std::filesystem::current_path().filename()).string() + purpose) {
    const int file = shm_open(name_.c_str(), O_CREAT | O_RDWR, 0600);
    if (ftruncate(file, static_cast<off_t>(bytes)) == 0) {
      memory_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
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
