cmake_minimum_required(VERSION 3.22)
project(Convoke VERSION 1.0.0 LANGUAGES C CXX
        DESCRIPTION "Collective communication for heterogeneous clusters")

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CONVOKE_WERROR "Treat warnings as errors" OFF)
set(CONVOKE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(CONVOKE_PYTHON "" CACHE FILEPATH "A Python with nanobind, to build the Python package for")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
endif()
include(GNUInstallDirs)
include(cmake/Flags.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)

add_subdirectory(tools)
add_subdirectory(examples)
include(cmake/Install.cmake)
if(SKBUILD_PROJECT_NAME STREQUAL "convoke" OR CONVOKE_PYTHON)
  add_subdirectory(bindings/python)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
