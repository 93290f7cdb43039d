#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "convoke.h"

namespace convoke {

// The library's one exception. The C ABI turns it into a status and a sentence.
struct Error : std::exception {
  Error(convoke_status status, std::string message, std::vector<int> ranks_at_fault = {})
      : status(status), message(std::move(message)), ranks_at_fault(std::move(ranks_at_fault)) {}

  const char* what() const noexcept override { return message.c_str(); }

  convoke_status status;
  std::string message;
  std::vector<int> ranks_at_fault;  // ascending
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(convoke_status status,
                                                 fmt::format_string<const Args&...> pattern,
                                                 const Args&... arguments) {
  throw Error(status, text<Args...>(pattern, arguments...));
}

// Refuses the caller's input. Arguments go by value, which lets a check's operands stay in
// registers. NOLINTBEGIN(performance-unnecessary-value-param)
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<const Args&...> pattern,
                                                   Args... arguments) {
  fail<Args...>(CONVOKE_ERROR_INVALID_ARGUMENT, pattern, arguments...);
}
// NOLINTEND(performance-unnecessary-value-param)

// Throws "cannot <action>: <errno's meaning>".
[[noreturn]] void fail_with_errno(std::string_view action);

// The exception being handled, as an Error.
Error current_error();

}  // namespace convoke
