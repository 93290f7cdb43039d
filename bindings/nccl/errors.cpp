#include "errors.hpp"

#include <strings.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "settings.hpp"

namespace convoke::nccl {
namespace {

using Message = std::array<char, 2048>;

// One for the process, as in NCCL: a watchdog's thread may ask about another's failure.
std::mutex last_message_mutex;
Message last_message;

Result result_of(convoke_status status) {
  switch (status) {
    case CONVOKE_ERROR_INVALID_ARGUMENT:
      return Result::invalid_argument;
    case CONVOKE_ERROR_UNSUPPORTED:
    case CONVOKE_ERROR_MISMATCH:
      return Result::invalid_usage;
    case CONVOKE_ERROR_TIMEOUT:
    case CONVOKE_ERROR_PEER_LOST:
    case CONVOKE_ERROR_ABORTED:
    case CONVOKE_ERROR_EXCLUDED:
      return Result::remote_error;
    default:
      return Result::system_error;
  }
}

bool warnings_wanted() {
  const char* level = std::getenv("NCCL_DEBUG");
  if (level == nullptr) return false;
  const auto is = [level](const char* name) { return ::strcasecmp(level, name) == 0; };
  return is("WARN") || is("INFO") || is("TRACE");
}

Result report(Result result, const char* message) {
  if (warnings_wanted()) std::fprintf(stderr, "convoke: NCCL call failed: %s\n", message);
  const std::lock_guard lock(last_message_mutex);
  std::snprintf(last_message.data(), last_message.size(), "%s", message);
  return result;
}

}  // namespace

Failure::Failure(convoke_status status, const char* message)
    : Failure(result_of(status), message + origins_of_settings_in(message)) {}

void check(convoke_status status) {
  if (status != CONVOKE_OK) throw Failure(status, convoke_last_error());
}

void refuse(const std::string& message) { throw Failure(Result::invalid_argument, message); }

Result report_current_exception() noexcept try { throw; } catch (const Failure& failure) {
  return report(failure.result, failure.what());
} catch (const std::exception& error) {
  return report(Result::system_error, error.what());
} catch (...) {
  return report(Result::internal_error, "an unknown exception was thrown");
}

extern "C" {

const char* ncclGetErrorString(Result result) {
  switch (result) {
    case Result::success:
      return "no error";
    case Result::cuda_error:
      return "a CUDA call failed (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case Result::system_error:
      return "the system failed (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case Result::internal_error:
      return "internal error (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case Result::invalid_argument:
      return "invalid argument (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case Result::invalid_usage:
      return "invalid usage (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case Result::remote_error:
      return "a rank was lost, late or aborted (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case Result::in_progress:
      return "still in progress";
    case Result::timeout:
      return "timed out";
  }
  return "unknown result";
}
PROFILING_TWIN(ncclGetErrorString);

const char* ncclGetLastError(Handle /*unused*/) {
  thread_local Message copy;
  const std::lock_guard lock(last_message_mutex);
  copy = last_message;
  return copy.data();
}
PROFILING_TWIN(ncclGetLastError);

// NCCL_DEBUG is read afresh at each failure, so there is nothing to reset.
void ncclResetDebugInit() {}
PROFILING_TWIN(ncclResetDebugInit);
void ncclResetDebugInitInternal() {}

}  // extern "C"
}  // namespace convoke::nccl
