# libconvoke.so and libconvoke.a, from one set of objects.
file(GLOB_RECURSE convoke_sources CONFIGURE_DEPENDS lib/*.cpp bindings/c/*.cpp)
set(convoke_libraries Threads::Threads ${CMAKE_DL_LIBS} Convoke::hwloc OpenSSL::SSL)

# An optional part is a folder. Where it is left out, its absent.cpp stands for the rest.
function(convoke_optional_part folder wanted)
  file(GLOB_RECURSE part ${folder}/*.cpp)
  set(absent ${PROJECT_SOURCE_DIR}/${folder}/absent.cpp)
  list(REMOVE_ITEM part ${absent})
  if(wanted AND part)
    list(REMOVE_ITEM convoke_sources ${absent})
  elseif(part)
    list(REMOVE_ITEM convoke_sources ${part})
  endif()
  set(convoke_sources ${convoke_sources} PARENT_SCOPE)
endfunction()

convoke_optional_part(lib/transports/verbs "${convoke_has_verbs}")
convoke_optional_part(lib/transports/fabric "${convoke_has_fabric}")

# What code needs in order to include the library's private headers.
add_library(convoke_headers INTERFACE)
target_include_directories(convoke_headers INTERFACE lib bindings/c)
target_include_directories(convoke_headers SYSTEM INTERFACE ${ASIO_INCLUDE_DIR} ${FMT_INCLUDE_DIR}
                           ${HIGHWAY_INCLUDE_DIR} ${convoke_include_dirs})
# Each Asio loop runs on one thread, so it needs no fences, which ThreadSanitizer cannot follow.
# Asio 1.22 does not know that Clang has standard coroutines. It finds aligned_alloc only in files that
# include a standard header before it, and the others would give those blocks to operator delete.
target_compile_definitions(convoke_headers INTERFACE ASIO_STANDALONE ASIO_NO_DEPRECATED
                           ASIO_DISABLE_FENCED_BLOCK ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1
                           ASIO_HAS_STD_ALIGNED_ALLOC=1)
target_link_libraries(convoke_headers INTERFACE ${convoke_libraries})

# The algorithms' families reuse names, and the reduction kernels include themselves. Three files
# need macros that must be defined before any header is read.
convoke_join_folders(convoke_sources "/lib/(algorithms/families|reduce)/[^/]*$"
                     "/(event_loop|kernel_image|text).cpp$")
add_library(convoke_objects OBJECT ${convoke_sources})
target_link_libraries(convoke_objects PRIVATE convoke_headers)

# Most of the code is off the data path, where -O3 would only slow the build and swell the library.
set(convoke_cold_sources ${convoke_sources})
list(FILTER convoke_cold_sources INCLUDE REGEX
     "/lib/(network|rendezvous|membership|status|settings|algorithms|topology)/")
set_source_files_properties(${convoke_cold_sources} PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

# Instrumented code is slow to optimise, so only what the tests spend their time in is.
if(CONVOKE_SANITIZE)
  set(convoke_seldom_run_sources ${convoke_sources})
  list(FILTER convoke_seldom_run_sources EXCLUDE REGEX
       "/lib/(algorithms|reduce|membership)/|/lib/executor/[^/]*$")
  set_source_files_properties(${convoke_seldom_run_sources} PROPERTIES COMPILE_OPTIONS -O0)
endif()

add_library(convoke SHARED $<TARGET_OBJECTS:convoke_objects>)
add_library(convoke_static STATIC $<TARGET_OBJECTS:convoke_objects>)
foreach(target convoke convoke_static)
  add_library(Convoke::${target} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME convoke)
  target_link_libraries(${target} PRIVATE ${convoke_libraries})
  target_include_directories(${target} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/bindings/c>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

# A project that has not enabled C++ links with the C driver, which leaves these out.
target_link_libraries(convoke_static INTERFACE
                      "$<INSTALL_INTERFACE:$<$<LINK_LANGUAGE:C>:stdc++$<SEMICOLON>m>>")

set(convoke_version_script ${PROJECT_SOURCE_DIR}/bindings/c/convoke.map)
# The ABI only grows, so its version stays 1 whatever the release.
set_target_properties(convoke PROPERTIES VERSION 1.${PROJECT_VERSION} SOVERSION 1
                      LINK_DEPENDS ${convoke_version_script})
# nodelete: the library's threads and fork handlers must outlive a dlclose.
target_link_options(convoke PRIVATE LINKER:--version-script=${convoke_version_script}
                    LINKER:-z,nodelete)

# The tool and the unit tests reach behind the C ABI.
add_library(convoke_internals INTERFACE)
target_link_libraries(convoke_internals INTERFACE convoke_static convoke_headers)

# Each folder in lib/memory is a GPU vendor, whose build.cmake adds what it needs, such as kernels.
file(GLOB vendor_builds CONFIGURE_DEPENDS lib/memory/*/build.cmake)
set(vendors "")
foreach(vendor_build ${vendor_builds})
  include(${vendor_build})
  string(REGEX REPLACE ".*/([^/]+)/build.cmake" " X(\\1)" vendor ${vendor_build})
  string(APPEND vendors ${vendor})
endforeach()
file(CONFIGURE OUTPUT generated/vendor_folders.hpp
     CONTENT "#define CONVOKE_VENDOR_FOLDERS(X)${vendors}\n")
set_property(SOURCE lib/memory/vendor.cpp ${PROJECT_BINARY_DIR}/unity/lib/memory/whole.cpp APPEND
             PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
