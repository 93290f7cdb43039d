# The verbs wrapper's cases are in tests/rdma/cases/gpudirect.sh.
if(NOT convoke_has_cuda OR CONVOKE_SANITIZE)
  return()
endif()

if(convoke_has_verbs)
  find_library(VERBS_LIBRARY ibverbs REQUIRED)
  add_library(gpudirect_verbs MODULE verbs.cpp)
  target_include_directories(gpudirect_verbs SYSTEM PRIVATE ${VERBS_INCLUDE_DIR})
  target_link_libraries(gpudirect_verbs PRIVATE -Wl,--no-as-needed simulated_cuda ${VERBS_LIBRARY}
                        ${CMAKE_DL_LIBS})

  add_executable(gpudirect_host_then_gpu host_then_gpu.c)
  target_compile_definitions(gpudirect_host_then_gpu PRIVATE _GNU_SOURCE)
  target_link_libraries(gpudirect_host_then_gpu PRIVATE Convoke::convoke simulated_cuda)
endif()

if(convoke_has_fabric)
  set(strict ../fabric/strict/objects.cpp)
  set_source_files_properties(${strict} PROPERTIES
                              COMPILE_DEFINITIONS
                              "fi_getinfo=strict_getinfo;fi_fabric=strict_fabric;fi_version=strict_version")
  add_library(gpudirect_fabric MODULE fabric.cpp ${strict})
  target_include_directories(gpudirect_fabric SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})
  target_link_libraries(gpudirect_fabric PRIVATE simulated_cuda ${CMAKE_DL_LIBS})
  set_target_properties(gpudirect_fabric PROPERTIES OUTPUT_NAME fabric SUFFIX .so.1)

  convoke_add_cluster_test(test_gpudirect_fabric.py LABELS nosan
                           PROGRAMS collectives gpudirect_fabric simulated_cuda)
endif()
