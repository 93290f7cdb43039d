if(NOT convoke_has_verbs)
  return()
endif()

# Its cases that need a device are hidden, and run in the guest.
convoke_add_suite(rdma)

if(NOT CONVOKE_SANITIZE)
  add_executable(rdma_rank programs/rank.cpp)
  target_compile_options(rdma_rank PRIVATE -O1)
  target_link_libraries(rdma_rank PRIVATE Convoke::convoke)

  add_test(NAME rdma_guest COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR})
  set_tests_properties(rdma_guest PROPERTIES LABELS "all;nosan" TIMEOUT 1900 PROCESSORS 2)
endif()
