// Failures are exceptions inside the library, and become results at its edge.
#pragma once

#include <convoke.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "interface.hpp"

namespace convoke::nccl {

struct Failure : std::runtime_error {
  Failure(Result result, const std::string& message) : runtime_error(message), result(result) {}
  Failure(convoke_status status, const char* message);

  Result result;
};

// Throws this thread's last failure in Convoke, unless the status is CONVOKE_OK.
void check(convoke_status status);

[[noreturn]] void refuse(const std::string& message);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string(name) + " is null");
  return *pointer;
}

// Copies as much of a struct as the program's header had. The fields that came later are zero.
template <class T>
T read_struct(const T& given, const char* initializer) {
  if (given.preamble.magic != Preamble::kMagic) {
    refuse(std::string("the struct does not start from ") + initializer);
  }
  T copy = {};
  std::memcpy(&copy, &given, std::min(given.preamble.size, sizeof copy));
  return copy;
}

// Keeps the message of the exception being handled, for ncclGetLastError.
Result report_current_exception() noexcept;

template <class Body>
Result guarded(Body body) noexcept try {
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return Result::success;
  } else {
    return body();
  }
} catch (...) {
  return report_current_exception();
}

}  // namespace convoke::nccl
