if(NOT convoke_has_verbs)
  return()
endif()

# Its cases that need a device are hidden, and run in the guest.
convoke_add_suite(rdma)

if(NOT CONVOKE_SANITIZE)
  foreach(program rank long_calls)
    add_executable(rdma_${program} programs/${program}.cpp)
    target_compile_options(rdma_${program} PRIVATE -O1)
    target_link_libraries(rdma_${program} PRIVATE Convoke::convoke)
  endforeach()

  # It uses the real library only through dlsym, yet must bring it in.
  find_library(VERBS_LIBRARY ibverbs REQUIRED)
  add_library(hardware_verbs MODULE hardware/verbs.cpp)
  target_include_directories(hardware_verbs SYSTEM PRIVATE ${VERBS_INCLUDE_DIR})
  target_link_libraries(hardware_verbs PRIVATE -Wl,--no-as-needed ${VERBS_LIBRARY} ${CMAKE_DL_LIBS})

  add_test(NAME rdma_guest COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR})
  set_tests_properties(rdma_guest PROPERTIES LABELS "all;nosan" TIMEOUT 2500 PROCESSORS 2)
endif()
