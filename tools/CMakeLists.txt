# The convoke command. The peer benchmark in compare/ is built by its own driver.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS convoke/*.cpp)
if(CONVOKE_SANITIZE)
  # Instrumented code is slow to optimise, so only the filling and checking of buffers is.
  set(tool_optimisation -O0)
  set_source_files_properties(convoke/bench/pattern.cpp PROPERTIES COMPILE_OPTIONS -O1)
else()
  # Optimising the two large header-only libraries would only make the build slower.
  file(GLOB_RECURSE tool_slow_sources convoke/main.cpp convoke/*command.cpp convoke/*json.cpp)
  set_source_files_properties(${tool_slow_sources} PROPERTIES COMPILE_OPTIONS -O0)
endif()
# --replace-nccl finds the drop-in from where the command is, so the prefix can be moved.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(convoke/run/nccl_preload.cpp PROPERTIES
                            COMPILE_DEFINITIONS CONVOKE_BIN_TO_LIB="${bin_to_lib}")

convoke_join_folders(tool_sources)
add_library(convoke_tool_objects OBJECT ${tool_sources})
target_compile_options(convoke_tool_objects PRIVATE ${tool_optimisation})
target_include_directories(convoke_tool_objects PRIVATE convoke)
target_link_libraries(convoke_tool_objects PRIVATE convoke_internals CLI11::CLI11
                      nlohmann_json::nlohmann_json)

add_executable(convoke_tool)
target_link_libraries(convoke_tool PRIVATE convoke_tool_objects)
set_target_properties(convoke_tool PROPERTIES OUTPUT_NAME convoke
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The part of the peer benchmark that needs no peer, for its test.
add_library(compare_loop OBJECT EXCLUDE_FROM_ALL compare/loop/loop.cpp compare/loop/convoke.cpp)
target_link_libraries(compare_loop PRIVATE convoke_static)

# Convoke's ranks in the benchmarks of networks.
add_library(driven_objects OBJECT EXCLUDE_FROM_ALL compare/loop/driven.cpp compare/loop/convoke.cpp)
target_link_libraries(driven_objects PUBLIC Convoke::convoke)
add_executable(driven_loop EXCLUDE_FROM_ALL)
target_link_libraries(driven_loop PRIVATE driven_objects)

add_executable(variants EXCLUDE_FROM_ALL measure/variants.cpp)
target_link_libraries(variants PRIVATE Convoke::convoke)
