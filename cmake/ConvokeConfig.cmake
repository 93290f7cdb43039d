# find_package(Convoke) gives Convoke::convoke, the shared library, which needs no other package.
#
# find_package(Convoke COMPONENTS static) also gives Convoke::convoke_static.
include(${CMAKE_CURRENT_LIST_DIR}/ConvokeTargets.cmake)

foreach(_convoke_component ${Convoke_FIND_COMPONENTS})
  set(Convoke_${_convoke_component}_FOUND FALSE)
  set(_convoke_problem "there is no component '${_convoke_component}': the only one is 'static'")
  if(_convoke_component STREQUAL "static")
    set(_convoke_problem
        "the static library needs Threads, hwloc (libhwloc-dev) and OpenSSL (libssl-dev)")
    find_package(Threads QUIET)
    find_package(OpenSSL QUIET)
    find_library(HWLOC_LIBRARY hwloc)
    if(Threads_FOUND AND OpenSSL_FOUND AND HWLOC_LIBRARY)
      if(NOT TARGET Convoke::hwloc)
        add_library(Convoke::hwloc UNKNOWN IMPORTED)
        set_target_properties(Convoke::hwloc PROPERTIES IMPORTED_LOCATION ${HWLOC_LIBRARY})
      endif()
      include(${CMAKE_CURRENT_LIST_DIR}/ConvokeStaticTargets.cmake)
      set(Convoke_static_FOUND TRUE)
    endif()
  endif()
  if(Convoke_FIND_REQUIRED_${_convoke_component} AND NOT Convoke_${_convoke_component}_FOUND)
    set(Convoke_FOUND FALSE)
    set(Convoke_NOT_FOUND_MESSAGE ${_convoke_problem})
  endif()
endforeach()
