// What every function of the C ABI does at its edge: reading sized structs, and turning exceptions
// into statuses.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "base/error.hpp"
#include "base/time.hpp"
#include "convoke.h"

namespace convoke::abi {

inline constexpr uint32_t kSmallestStruct = 8;
inline constexpr uint32_t kLargestStruct = 4096;

// Keeps the message as this thread's last error, and returns the status.
convoke_status remember(const Error& error) noexcept;

// The same for the exception being handled. `comm` may be null, and keeps the message too.
convoke_status remember_current(const convoke_comm* comm) noexcept;

template <class Body>
convoke_status guarded(const convoke_comm* comm, Body body) noexcept {
  try {
    body();
    return CONVOKE_OK;
  } catch (...) {
    return remember_current(comm);
  }
}

// The same for a call whose options or config, which may be null, can ask for a request. If the
// call is refused for any reason, that request is set to null.
template <class Struct, class Body>
convoke_status guarded(const convoke_comm* comm, const Struct* given, Body body) noexcept {
  const bool has_request_field = given != nullptr && given->struct_size <= kLargestStruct &&
                                 given->struct_size >= offsetof(Struct, request) + sizeof(void*);
  if (has_request_field && given->request != nullptr) *given->request = nullptr;
  return guarded(comm, body);
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse("{} is null", name);
  return *pointer;
}

// Refuses a struct_size that no version can have.
void check_struct_size(uint32_t size, std::string_view name);

// Refuses unknown flags, and non-zero bytes beyond those that this version knows.
void check_unknown_parts(std::span<const std::byte> unknown_bytes, uint32_t unknown_flags,
                         std::string_view name);

// A shorter struct, from an older program, gets zeros for what it lacks.
template <class Struct>
Struct read_struct(const Struct* given, uint32_t known_flags, std::string_view name) {
  const uint32_t size = required(given, name).struct_size;
  if (size == sizeof(Struct) && (given->flags & ~known_flags) == 0) return *given;
  check_struct_size(size, name);
  Struct value = {};
  const std::span bytes(reinterpret_cast<const std::byte*>(given), size);
  const size_t known = std::min<size_t>(size, sizeof value);
  std::memcpy(&value, given, known);
  check_unknown_parts(bytes.subspan(known), value.flags & ~known_flags, name);
  return value;
}

// A longer struct, from a newer program, gets zeros for what this version lacks.
template <class Struct>
void write_struct(Struct* destination, Struct value, std::string_view name) {
  value.struct_size = required(destination, name).struct_size;
  check_struct_size(value.struct_size, name);
  std::memset(destination, 0, value.struct_size);
  std::memcpy(destination, &value, std::min<size_t>(value.struct_size, sizeof value));
}

// `error` is null unless the status is one.
void write_outcome(convoke_outcome* outcome, convoke_status status, const Error* error);

Duration read_timeout(int64_t milliseconds);

}  // namespace convoke::abi
