#include "base/error.hpp"

#include <cerrno>
#include <new>
#include <system_error>

#include "base/limits.hpp"

namespace convoke {

void fail_with_errno(std::string_view action) {
  const int code = errno;
  fail(CONVOKE_ERROR_SYSTEM, "cannot {}: {}{}", action, std::generic_category().message(code),
       limit_behind(code));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {CONVOKE_ERROR_SYSTEM, "out of memory"};
  } catch (const std::system_error& error) {
    return {CONVOKE_ERROR_SYSTEM, error.what() + limit_behind(error.code().value())};
  } catch (const std::exception& error) {
    return {CONVOKE_ERROR_SYSTEM, error.what()};
  } catch (...) {
    return {CONVOKE_ERROR_SYSTEM, "a callback threw an exception"};
  }
}

}  // namespace convoke
