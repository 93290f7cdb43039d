// The C ABI: what belongs to no communicator.
#include "base/log.hpp"
#include "base/types.hpp"
#include "boundary.hpp"

#define CONVOKE_QUOTE(token) #token
#define CONVOKE_DOTTED(a, b, c) CONVOKE_QUOTE(a) "." CONVOKE_QUOTE(b) "." CONVOKE_QUOTE(c)
#define CONVOKE_NAME_CASE(status) \
  case status:                    \
    return #status

int convoke_version() { return CONVOKE_VERSION; }

const char* convoke_version_string() {
  return CONVOKE_DOTTED(CONVOKE_VERSION_MAJOR, CONVOKE_VERSION_MINOR, CONVOKE_VERSION_PATCH);
}

const char* convoke_status_name(convoke_status status) {
  switch (status) {
    CONVOKE_NAME_CASE(CONVOKE_OK);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_INVALID_ARGUMENT);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_UNSUPPORTED);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_TIMEOUT);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_PEER_LOST);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_MISMATCH);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_ABORTED);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_EXCLUDED);
    CONVOKE_NAME_CASE(CONVOKE_ERROR_SYSTEM);
    CONVOKE_NAME_CASE(CONVOKE_PENDING);
    default:
      return "an unknown status";
  }
}

size_t convoke_dtype_size(convoke_dtype dtype) { return convoke::type_info(dtype).size; }

convoke_status convoke_set_log_callback(convoke_log_fn callback, void* context,
                                        convoke_log_level level) {
  return convoke::abi::guarded(nullptr, [&] {
    if (callback != nullptr && (level < CONVOKE_LOG_OFF || level > CONVOKE_LOG_DEBUG)) {
      convoke::refuse("level {} is not a convoke_log_level", static_cast<int>(level));
    }
    convoke::set_log_callback(callback, context, level);
  });
}
