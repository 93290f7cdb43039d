find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)

# Only their headers are used: hiredis is loaded on demand, and lib/base/text.cpp compiles fmt.
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
