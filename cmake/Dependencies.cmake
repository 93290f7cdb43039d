find_package(Threads REQUIRED)

# CMake's search for OpenSSL would add a setting of pkg-config's to a parent project's cache.
get_property(had_pkg_config CACHE PKG_CONFIG_ARGN PROPERTY TYPE SET)
find_package(OpenSSL 1.1.1 REQUIRED)
if(NOT had_pkg_config)
  unset(PKG_CONFIG_ARGN CACHE)
endif()

# Only their headers are used: lib/base/text.cpp compiles fmt, and loading libhwy would add
# milliseconds to every process's start.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)

find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)
set(convoke_include_dirs ${JSON_INCLUDE_DIR} ${HWLOC_INCLUDE_DIR})
message(STATUS "Convoke: hwloc is ${HWLOC_LIBRARY}")

# The installed package names this target in place of a path, and ConvokeConfig.cmake finds it anew.
add_library(Convoke::hwloc UNKNOWN IMPORTED)
set_target_properties(Convoke::hwloc PROPERTIES IMPORTED_LOCATION ${HWLOC_LIBRARY})

# A transport whose library is loaded on demand, and so needs only a header here.
macro(convoke_find_transport name header)
  string(TOUPPER ${name} upper_name)
  option(CONVOKE_WITH_${upper_name} "Build the ${name} transport, if its headers are here" ON)
  find_path(${upper_name}_INCLUDE_DIR ${header})
  if(NOT CONVOKE_WITH_${upper_name})
    message(STATUS "Convoke: ${name} is switched off")
  elseif(NOT ${upper_name}_INCLUDE_DIR)
    message(STATUS "Convoke: ${name} is left out, since there is no ${header}")
  else()
    message(STATUS "Convoke: ${name} is built, with ${${upper_name}_INCLUDE_DIR}/${header}")
    set(convoke_has_${name} ON)
    list(APPEND convoke_include_dirs ${${upper_name}_INCLUDE_DIR})
  endif()
endmacro()

convoke_find_transport(verbs infiniband/verbs.h)
convoke_find_transport(fabric rdma/fabric.h)

# A product beside the library. A project that holds Convoke as a subdirectory has to ask for it.
function(convoke_offer option name default)
  option(${option} "Build ${name}" ${default})
  if(${option})
    message(STATUS "Convoke: ${name} is built")
  else()
    message(STATUS "Convoke: ${name} is switched off")
  endif()
endfunction()

set(builds_everything ${PROJECT_IS_TOP_LEVEL})
if(SKBUILD_PROJECT_NAME STREQUAL "convoke")
  set(builds_everything ON)
endif()
convoke_offer(CONVOKE_WITH_TOOL "the tool" ${builds_everything})
convoke_offer(CONVOKE_WITH_NCCL "the NCCL drop-in" ${builds_everything})

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING AND NOT CONVOKE_WITH_TOOL)
  message(FATAL_ERROR "The tests need the tool: set BUILD_TESTING=OFF, or CONVOKE_WITH_TOOL=ON")
endif()
