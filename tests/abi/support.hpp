// What every test file of this suite uses.
#pragma once

#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

#include "collective.hpp"
#include "ranks.hpp"
#include "reference.hpp"
#include "support/catch.hpp"

CATCH_REGISTER_ENUM(convoke_status, CONVOKE_OK, CONVOKE_ERROR_INVALID_ARGUMENT,
                    CONVOKE_ERROR_UNSUPPORTED, CONVOKE_ERROR_TIMEOUT, CONVOKE_ERROR_PEER_LOST,
                    CONVOKE_ERROR_MISMATCH, CONVOKE_ERROR_ABORTED, CONVOKE_ERROR_EXCLUDED,
                    CONVOKE_ERROR_SYSTEM, CONVOKE_PENDING)

// Runs the rest of the test case once on each transport, whose name it declares.
#define ON_EACH_TRANSPORT(name)                                       \
  const char* const name = GENERATE(as<const char*>(), "shm", "tcp"); \
  CAPTURE(name)

namespace convoke::test {

// More bytes than a send may buffer, and than several tiles hold.
inline constexpr size_t kLargeBytes = 3'000'017;

// Gives something that must not happen the time to.
inline void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

inline void check_error(const Result& result, convoke_status status, const std::string& cause) {
  CAPTURE(result.message);
  CHECK(result.status == status);
  CHECK_THAT(result.message, contains(cause));
}

inline void check_invalid(convoke_status status, const std::string& cause) {
  check_error(result_of(status), CONVOKE_ERROR_INVALID_ARGUMENT, cause);
}

}  // namespace convoke::test
