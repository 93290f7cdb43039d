#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace convoke {

inline constexpr size_t kCacheLine = 64;

constexpr size_t divide_rounding_up(size_t value, size_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr size_t round_up(size_t value, size_t multiple) {
  return divide_rounding_up(value, multiple) * multiple;
}

// Working memory that starts on a cache line, and is kept from one use to the next.
class AlignedBuffer {
 public:
  // Growing it loses its contents.
  std::byte* reserve(size_t bytes) {
    if (bytes > capacity_ || !data_) {
      data_.reset(static_cast<std::byte*>(::operator new(bytes, kAlignment)));
      capacity_ = bytes;
    }
    return data_.get();
  }

  const std::byte* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};

  struct Delete {
    void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::byte, Delete> data_;
  size_t capacity_ = 0;
};

}  // namespace convoke
