#include "base/error.hpp"

#include <cerrno>
#include <new>
#include <system_error>

namespace convoke {

void fail_with_errno(std::string_view action) {
  const int code = errno;
  fail(CONVOKE_ERROR_SYSTEM, "cannot {}: {}{}", action, std::generic_category().message(code),
       code == EMFILE ? " (raise the limit with `ulimit -n`)" : "");
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {CONVOKE_ERROR_SYSTEM, "out of memory"};
  } catch (const std::exception& error) {
    return {CONVOKE_ERROR_SYSTEM, error.what()};
  } catch (...) {
    return {CONVOKE_ERROR_SYSTEM, "a callback threw an exception"};
  }
}

}  // namespace convoke
