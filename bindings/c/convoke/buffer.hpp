// Element types, and the memory that calls read and write. Part of convoke.hpp.
#pragma once

#include <bit>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>

#include "../convoke.h"
#include "error.hpp"

namespace convoke {
inline namespace v1 {

// The bits of the floats that C++20 lacks.
enum class Float8E4M3 : uint8_t {};
enum class Float8E5M2 : uint8_t {};
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

// Specialise it for an element type of your own.
template <class T>
inline constexpr convoke_dtype kDtype = [] {
  if (std::is_same_v<T, bool>) return CONVOKE_BOOL;
  if (std::is_same_v<T, std::byte> || std::is_same_v<T, char>) return CONVOKE_UINT8;
  if (std::is_same_v<T, Float8E4M3>) return CONVOKE_FLOAT8_E4M3;
  if (std::is_same_v<T, Float8E5M2>) return CONVOKE_FLOAT8_E5M2;
  if (std::is_same_v<T, Float16>) return CONVOKE_FLOAT16;
  if (std::is_same_v<T, BFloat16>) return CONVOKE_BFLOAT16;
  if (std::is_same_v<T, float>) return CONVOKE_FLOAT32;
  if (std::is_same_v<T, double>) return CONVOKE_FLOAT64;
  if (std::is_same_v<T, std::complex<float>>) return CONVOKE_COMPLEX64;
  if (std::is_same_v<T, std::complex<double>>) return CONVOKE_COMPLEX128;
  if (!std::is_integral_v<T> || sizeof(T) > 8) return convoke_dtype{};
  const int int8 = std::is_signed_v<T> ? CONVOKE_INT8 : CONVOKE_UINT8;
  return static_cast<convoke_dtype>(int8 + std::countr_zero(sizeof(T)));
}();

template <class T>
concept Element = (kDtype<T> != convoke_dtype{});

// A contiguous range of elements that is not about to be destroyed, and that a Void* may point to.
template <class Range, class Void>
concept Viewable = requires(Range&& range) {
  requires std::ranges::contiguous_range<Range> && std::ranges::borrowed_range<Range>;
  requires Element<std::ranges::range_value_t<Range>>;
  requires std::is_convertible_v<decltype(std::ranges::data(range)), Void*>;
};

// A buffer as a call sees it: a std::span, a vector, an array. Pass {} for one that this rank
// does not use.
template <class Void>
struct View {
  View() = default;
  View(Void* data, size_t count, convoke_dtype dtype) : data(data), count(count), dtype(dtype) {}

  template <Viewable<Void> Range>
  View(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): it is constrained
      : View(std::ranges::data(range), std::ranges::size(range),
             kDtype<std::ranges::range_value_t<Range>>) {}

  Void* data = nullptr;
  size_t count = 0;
  convoke_dtype dtype{};
};

using Input = View<const void>;
using Output = View<void>;

// The blocks of a `v` form, in elements. Without offsets they lie end to end.
struct Blocks {
  std::span<const size_t> counts = {};
  std::span<const size_t> offsets = {};
};

// Memory from convoke_buffer_allocate.
template <Element T>
class Buffer {
 public:
  explicit Buffer(size_t count, convoke_memory memory = CONVOKE_MEMORY_HOST) : size_(count) {
    if (count > SIZE_MAX / sizeof(T)) {
      throw Error(CONVOKE_ERROR_INVALID_ARGUMENT, "the buffer's size in bytes overflows");
    }
    void* allocated = nullptr;
    detail::check(convoke_buffer_allocate(memory, count * sizeof(T), &allocated));
    memory_.reset(static_cast<T*>(allocated));
  }

  T* data() const { return memory_.get(); }
  size_t size() const { return memory_ ? size_ : 0; }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](size_t index) const { return data()[index]; }

 private:
  struct Free {
    void operator()(T* memory) const { convoke_buffer_free(memory); }
  };

  std::unique_ptr<T, Free> memory_;
  size_t size_;
};

inline convoke_memory memory_of(const void* address) {
  convoke_memory memory = CONVOKE_MEMORY_HOST;
  detail::check(convoke_buffer_memory(address, &memory));
  return memory;
}

// The memory must stay mapped for as long as this lives.
class Registration {
 public:
  explicit Registration(Input buffer) {
    convoke_registration* registration = nullptr;
    const size_t bytes = buffer.count * convoke_dtype_size(buffer.dtype);
    detail::check(convoke_buffer_register(buffer.data, bytes, &registration));
    handle_.reset(registration);
  }

 private:
  struct End {
    void operator()(convoke_registration* handle) const { convoke_buffer_deregister(handle); }
  };

  std::unique_ptr<convoke_registration, End> handle_;
};

}  // namespace v1
}  // namespace convoke
