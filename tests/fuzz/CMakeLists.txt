# Each NAME.cpp is a libFuzzer target, which `tests/fuzz/run` fuzzes. In an ordinary build it becomes
# the test fuzz_NAME, which replays corpus/NAME.
option(CONVOKE_LIBFUZZER "Link the fuzz targets with libFuzzer; needs clang" OFF)

if(CONVOKE_LIBFUZZER)
  # Only the layers that read outside input, since the rest is slow to compile with sanitizers.
  set(layers ${convoke_sources})
  list(FILTER layers INCLUDE REGEX "/lib/(algorithms|base|membership|network|os|rendezvous|settings)/")
  add_library(convoke_fuzzed STATIC ${layers})
  target_link_libraries(convoke_fuzzed PUBLIC convoke_headers)
  target_link_options(convoke_fuzzed INTERFACE -fsanitize=fuzzer)
else()
  add_library(convoke_fuzzed STATIC replay/main.cpp)
  target_link_libraries(convoke_fuzzed PUBLIC convoke_internals)
endif()

file(GLOB fuzzers CONFIGURE_DEPENDS *.cpp)
foreach(source ${fuzzers})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_include_directories(fuzz_${name} PRIVATE ..)
  target_link_libraries(fuzz_${name} PRIVATE convoke_fuzzed)
  file(GLOB inputs CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${inputs})
  set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 120)
endforeach()
