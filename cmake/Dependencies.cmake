find_package(Threads REQUIRED)

# Only their headers are used: lib/base/text.cpp compiles fmt, and loading libhwy would add
# milliseconds to every process's start. libcrypto is loaded on demand, as is hiredis, which needs
# nothing here.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(OPENSSL_INCLUDE_DIR openssl/hmac.h REQUIRED)
