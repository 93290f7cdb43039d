// The GPU that a communicator belongs to. Without a CUDA driver and a device, there is none.
#pragma once

#include "interface.hpp"

namespace convoke::nccl {

class Gpu {
 public:
  // The calling thread's, which is the first one until it chooses another.
  static Gpu current();
  static Gpu numbered(int ordinal);

  bool exists() const { return context_ != nullptr; }
  int ordinal() const { return ordinal_; }

  // These two add work to one of its streams.
  void record(Event event, Stream stream) const;
  void copy(void* to, const void* from, size_t bytes, Stream stream) const;

  // Makes it the thread's for a while, so that the default stream means this GPU's.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool entered_;
  };

 private:
  int ordinal_ = -1;
  void* context_ = nullptr;
};

}  // namespace convoke::nccl
