# Cross-compiles for 64-bit Arm with Debian's toolchain, and runs the tests under qemu-user.
# ARM_ROOT names a folder in which the arm64 packages of hwloc and OpenSSL are unpacked.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(arm_libraries $ENV{ARM_ROOT}/usr/lib/aarch64-linux-gnu)
set(CMAKE_PREFIX_PATH $ENV{ARM_ROOT}/usr)
set(CMAKE_CXX_FLAGS_INIT "-isystem $ENV{ARM_ROOT}/usr/include/aarch64-linux-gnu -Wno-psabi")
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${arm_libraries})
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu
    -E LD_LIBRARY_PATH=${arm_libraries})
