# The convoke command. The peer benchmark in compare/ is built by its own driver.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS convoke/*.cpp)
add_executable(convoke_tool ${tool_sources})
target_include_directories(convoke_tool PRIVATE convoke)
target_link_libraries(convoke_tool PRIVATE convoke_internals CLI11::CLI11
                      nlohmann_json::nlohmann_json)
set_target_properties(convoke_tool PROPERTIES OUTPUT_NAME convoke
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Optimising the two large header-only libraries would triple their compile time, for no gain.
set_source_files_properties(convoke/main.cpp convoke/json.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Never built: it tells clang-tidy how to read the part of the timing loop that needs no peer.
add_library(compare_loop OBJECT EXCLUDE_FROM_ALL compare/loop/loop.cpp compare/loop/convoke.cpp)
target_link_libraries(compare_loop PRIVATE convoke)
