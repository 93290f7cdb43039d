# NCCL itself, of the release that the drop-in follows. scripts/needs/nccl.sh installs it.
find_path(NCCL_PACKAGE include/nccl.h HINTS ENV NCCL_ROOT NO_DEFAULT_PATH)
if(NOT TARGET convoke_nccl OR NOT NCCL_PACKAGE)
  return()
endif()

# nccl.h needs just two types from the CUDA toolkit, which may be absent and is slow to compile.
set(headers ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CONFIGURE OUTPUT ${headers}/cuda_runtime.h CONTENT
     "#include <stddef.h>\ntypedef struct CUstream_st* cudaStream_t;\ntypedef struct CUevent_st* cudaEvent_t;\n")
file(CONFIGURE OUTPUT ${headers}/cuda_fp16.h CONTENT "")
configure_file(${NCCL_PACKAGE}/include/nccl.h ${headers}/nccl.h COPYONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(nccl_program ${sources})
target_include_directories(nccl_program SYSTEM PRIVATE ${headers})
target_include_directories(nccl_program PRIVATE ${PROJECT_SOURCE_DIR}/bindings/nccl
                           ${PROJECT_SOURCE_DIR}/bindings/c)
set_target_properties(nccl_program PROPERTIES ENABLE_EXPORTS ON)  # for spy.cpp
target_link_libraries(nccl_program PRIVATE convoke_nccl Threads::Threads ${CMAKE_DL_LIBS})
# An RPATH, unlike a RUNPATH, wins over a real NCCL in LD_LIBRARY_PATH.
target_link_options(nccl_program PRIVATE LINKER:--disable-new-dtags)

find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)
set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cluster PYTHONDONTWRITEBYTECODE=1
    NCCL_PACKAGE=${NCCL_PACKAGE} PROGRAM_nccl_program=$<TARGET_FILE:nccl_program>
    PROGRAM_convoke_nccl=$<TARGET_FILE:convoke_nccl>)

function(add_nccl_test name class)
  add_test(NAME ${name}
           COMMAND ${as_plain_user} ${Python3_EXECUTABLE}
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_nccl.py ${class})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment};${ARGN}" LABELS all
                       SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

add_nccl_test(nccl_host HostMemory)
if(TARGET simulated_cuda)
  add_nccl_test(nccl_device DeviceMemory PROGRAM_simulated_cuda=$<TARGET_FILE:simulated_cuda>)
endif()

if(CONVOKE_TORCH_PYTHON AND NOT CONVOKE_SANITIZE)
  add_test(NAME nccl_torch
           COMMAND ${as_plain_user} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_torch.py)
  list(APPEND environment TORCH_PYTHON=${CONVOKE_TORCH_PYTHON}
       PROGRAM_convoke_tool=$<TARGET_FILE:convoke_tool>)
  set_tests_properties(nccl_torch PROPERTIES ENVIRONMENT "${environment}" LABELS "all;nosan"
                       SKIP_RETURN_CODE 77 TIMEOUT 1200)
endif()
