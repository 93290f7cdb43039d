# A project that holds Convoke as a subdirectory, and has tests of its own.
cmake_minimum_required(VERSION 3.22)
project(Parent LANGUAGES C CXX)

add_subdirectory(../../.. convoke)
include(CTest)

# Convoke's examples have these names too.
add_executable(allreduce ../../../examples/allreduce.c)
add_executable(elastic ../../../examples/allreduce.cpp)
target_link_libraries(allreduce PRIVATE Convoke::convoke)
target_link_libraries(elastic PRIVATE Convoke::convoke_static)
target_compile_features(elastic PRIVATE cxx_std_20)

if(BUILD_TESTING)
  add_test(NAME parents_own COMMAND allreduce)
endif()
