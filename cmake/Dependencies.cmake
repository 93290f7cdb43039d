find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# Only their headers are used: lib/base/text.cpp compiles fmt, and loading libhwy would add
# milliseconds to every process's start. hiredis is loaded on demand, and needs nothing here.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
