# Each NAME.cpp is a libFuzzer target, which `tests/fuzz/run` fuzzes. In an ordinary build it becomes
# the test fuzz_NAME, which replays corpus/NAME.
option(CONVOKE_LIBFUZZER "Link the fuzz targets with libFuzzer; needs clang" OFF)

add_library(convoke_fuzz_main INTERFACE)
if(CONVOKE_LIBFUZZER)
  target_link_options(convoke_fuzz_main INTERFACE -fsanitize=fuzzer)
else()
  add_library(convoke_fuzz_replay STATIC replay/main.cpp)
  target_link_libraries(convoke_fuzz_main INTERFACE convoke_fuzz_replay)
endif()

file(GLOB fuzzers CONFIGURE_DEPENDS *.cpp)
foreach(source ${fuzzers})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_include_directories(fuzz_${name} PRIVATE ..)
  target_link_libraries(fuzz_${name} PRIVATE convoke_fuzz_main convoke_internals)
  file(GLOB inputs CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${inputs})
  set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 120)
endforeach()
