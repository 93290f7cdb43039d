if(NOT convoke_has_fabric)
  return()
endif()

convoke_add_cluster_test(test_fabric_small.py PROGRAMS collectives)
if(CONVOKE_SANITIZE)
  return()
endif()

add_executable(ping_pong ping_pong.c)
target_compile_definitions(ping_pong PRIVATE _GNU_SOURCE)
target_link_libraries(ping_pong PRIVATE Convoke::convoke)

add_library(strict_libfabric MODULE strict/objects.cpp)
target_include_directories(strict_libfabric SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})
target_link_libraries(strict_libfabric PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(strict_libfabric PROPERTIES OUTPUT_NAME fabric SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY strict)

# It opens endpoints, so it runs only inside the cluster tests' namespaces.
add_executable(test_fabric provider_test.cpp strict_test.cpp)
target_link_libraries(test_fabric PRIVATE convoke_catch convoke_internals)

set(programs collectives ping_pong puppet strict_libfabric test_fabric test_transports)
foreach(topic providers strict failures setup)
  convoke_add_cluster_test(test_fabric_${topic}.py PROGRAMS ${programs} LABELS nosan)
endforeach()
convoke_add_cluster_test(test_fabric_2.py PROGRAMS ${programs} LABELS all nosan)
