# These need the toolkit. They link to the simulated driver, and run unchanged on a real one.
if(NOT convoke_has_cuda)
  return()
endif()

file(REAL_PATH ${CONVOKE_NVCC} nvcc_path)
cmake_path(GET nvcc_path PARENT_PATH nvcc_folder)
file(GLOB toolkit_folders ${nvcc_folder}/../targets/*/include)
find_path(CUDA_HEADER_DIR cuda.h HINTS ${nvcc_folder}/../include ${toolkit_folders} REQUIRED)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(simulated_cuda SHARED ${driver_sources})
target_include_directories(simulated_cuda SYSTEM PUBLIC ${CUDA_HEADER_DIR})
target_include_directories(simulated_cuda PUBLIC driver
                           PRIVATE ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR}/bindings/c)
target_link_libraries(simulated_cuda PRIVATE Threads::Threads)
target_link_options(simulated_cuda PRIVATE LINKER:-z,nodelete)
set_target_properties(simulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)
set_source_files_properties(driver/kernels.cpp PROPERTIES
                            COMPILE_OPTIONS $<IF:$<CONFIG:Release>,-O2,-O0>)

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
add_library(gpu_support OBJECT support.cpp ../abi/ranks.cpp ../abi/reference.cpp)
target_link_libraries(gpu_support PUBLIC convoke_catch convoke_internals simulated_cuda)
convoke_join_folders(test_sources)
add_executable(test_gpu ${test_sources})
target_link_libraries(test_gpu PRIVATE gpu_support)
set_source_files_properties(support.cpp ../abi/reference.cpp PROPERTIES COMPILE_OPTIONS -O1)

set(simulated LD_LIBRARY_PATH=$<TARGET_FILE_DIR:simulated_cuda> ON_SIMULATED_CUDA=1)
function(add_gpu_test name)
  add_test(NAME ${name} COMMAND ${as_plain_user} ${CMAKE_COMMAND} -E env ${simulated} ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200)
endfunction()

set(suite ${CMAKE_CURRENT_SOURCE_DIR}/collectives.sh $<TARGET_FILE:convoke_tool>
    $<TARGET_FILE:collectives>)
if(CONVOKE_SANITIZE)
  set_target_properties(gpu_support test_gpu PROPERTIES EXCLUDE_FROM_ALL ON)
  # The leak checker can misread the thread-locals of a library that was loaded late, and crash.
  add_gpu_test(gpu_collectives LSAN_OPTIONS=intercept_tls_get_addr=0 ${suite} small)
  return()
endif()

add_executable(gpu_loading loading.c)
target_link_libraries(gpu_loading PRIVATE Convoke::convoke ${CMAKE_DL_LIBS})
add_executable(gpu_targets targets.cpp)
target_link_libraries(gpu_targets PRIVATE convoke_internals simulated_cuda)
add_executable(gpu_latency latency.cpp)
target_link_libraries(gpu_latency PRIVATE gpu_support)

set(loading $<TARGET_FILE:gpu_loading> $<TARGET_FILE:simulated_cuda>)
add_gpu_test(gpu $<TARGET_FILE:test_gpu>)
add_gpu_test(gpu_slow_launches SIMULATED_CUDA_LAUNCH_MS=100 $<TARGET_FILE:test_gpu> [launches])
add_gpu_test(gpu_blocking_launches CUDA_LAUNCH_BLOCKING=1 $<TARGET_FILE:test_gpu> [blocking])
add_gpu_test(gpu_collectives ${suite})
add_gpu_test(gpu_late_driver ${loading})
add_gpu_test(gpu_old_driver SIMULATED_CUDA_VERSION=11080 ${loading} "too old: it has CUDA 11.8")
add_gpu_test(gpu_no_device SIMULATED_CUDA_DEVICES=0 ${loading} none)
add_gpu_test(gpu_info $<TARGET_FILE:convoke_tool> info)
set_tests_properties(gpu_info PROPERTIES PASS_REGULAR_EXPRESSION "GPU 1; model: Simulated.*ipc: yes")
add_gpu_test(gpu_bench $<TARGET_FILE:convoke_tool> bench -n 2 --memory cuda -e 2M -f 8
             --iterations 1)
add_gpu_test(gpu_bench_one_kernel $<TARGET_FILE:convoke_tool> bench -n 3 --memory cuda --one-kernel
             -e 4M -f 8 --iterations 2)
add_gpu_test(gpu_latency_run $<TARGET_FILE:gpu_latency> 2 2)
add_gpu_test(gpu_targets_run CONVOKE_INTERFACES=lo $<TARGET_FILE:convoke_tool> run -n 2 --
             $<TARGET_FILE:gpu_targets> 2)

find_library(CUDA_STUB cuda HINTS ${CUDA_HEADER_DIR}/.. PATH_SUFFIXES lib/stubs lib64/stubs
             NO_DEFAULT_PATH)
if(CUDA_STUB)
  add_gpu_test(gpu_stub_driver $<TARGET_FILE:gpu_loading> ${CUDA_STUB} none)
endif()
