#include "boundary.hpp"

#include <pthread.h>

#include "handles.hpp"

namespace convoke::abi {
namespace {

// A thread_local would be destroyed before the program's exit handlers, which may still call
// the library. A key's destructor runs only when its thread ends.
Error& last_error() {
  static const pthread_key_t key = [] {
    pthread_key_t created = 0;
    pthread_key_create(&created, [](void* error) { delete static_cast<Error*>(error); });
    return created;
  }();
  auto* error = static_cast<Error*>(pthread_getspecific(key));
  if (error == nullptr) pthread_setspecific(key, error = new Error(CONVOKE_OK, ""));
  return *error;
}

}  // namespace

convoke_status remember(const Error& error) noexcept {
  try {
    last_error() = Error(error.status, "");
    last_error() = error;
  } catch (const std::bad_alloc&) {
    return error.status;  // without its message
  }
  return error.status;
}

convoke_status remember_current(const convoke_comm* comm) noexcept try {
  const Error error = current_error();
  if (comm != nullptr) comm->remember(error.message);
  return remember(error);
} catch (const std::bad_alloc&) {
  return remember({CONVOKE_ERROR_SYSTEM, "out of memory"});
}

void check_struct_size(uint32_t size, std::string_view name) {
  if (size < kSmallestStruct || size > kLargestStruct) {
    refuse("the struct_size of {} is {}; start from the struct's _INIT macro", name, size);
  }
}

void check_unknown_parts(std::span<const std::byte> unknown_bytes, uint32_t unknown_flags,
                         std::string_view name) {
  if (unknown_flags != 0) refuse("{} has unknown flags: {:#x}", name, unknown_flags);
  if (std::count(unknown_bytes.begin(), unknown_bytes.end(), std::byte{0}) !=
      std::ssize(unknown_bytes)) {
    refuse("{} sets unknown fields, beyond those of Convoke {}", name, convoke_version_string());
  }
}

void write_outcome(convoke_outcome* outcome, convoke_status status, const Error* error) {
  convoke_outcome value{.status = status, .message = ""};
  if (error != nullptr) {
    value.message = error->message.c_str();
    value.ranks_at_fault = error->ranks_at_fault.data();
    value.fault_count = error->ranks_at_fault.size();
  }
  write_struct(outcome, value, "outcome");
}

Duration read_timeout(int64_t milliseconds) {
  using std::chrono::duration_cast;
  if (milliseconds < CONVOKE_NO_TIMEOUT) {
    refuse("timeout_ms is {}; the only negative value is CONVOKE_NO_TIMEOUT", milliseconds);
  }
  const std::chrono::milliseconds timeout(milliseconds);
  const bool endless = milliseconds == CONVOKE_NO_TIMEOUT ||
                       timeout >= duration_cast<std::chrono::milliseconds>(kForever);
  return endless ? kForever : timeout;
}

}  // namespace convoke::abi

const char* convoke_last_error() try {
  return convoke::abi::last_error().message.c_str();
} catch (const std::bad_alloc&) {
  return "out of memory";
}

convoke_status convoke_last_outcome(convoke_outcome* outcome) {
  using namespace convoke::abi;
  return guarded(nullptr, [&] { write_outcome(outcome, last_error().status, &last_error()); });
}
