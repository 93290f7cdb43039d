find_file(NCCL_HEADER nccl.h HINTS ENV NCCL_INCLUDE_DIR PATHS /usr/local/cuda/include)
if(NOT TARGET convoke_nccl OR NOT NCCL_HEADER)
  return()
endif()

# nccl.h needs just one type from the CUDA toolkit, which may be absent and is slow to compile.
set(headers ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CONFIGURE OUTPUT ${headers}/cuda_runtime.h CONTENT
     "#include <stddef.h>\ntypedef struct CUstream_st* cudaStream_t;\n")
file(CONFIGURE OUTPUT ${headers}/cuda_fp16.h CONTENT "")
configure_file(${NCCL_HEADER} ${headers}/nccl.h COPYONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(nccl_program ${sources})
target_include_directories(nccl_program SYSTEM PRIVATE ${headers})
target_include_directories(nccl_program PRIVATE ${PROJECT_SOURCE_DIR}/bindings/nccl)
target_link_libraries(nccl_program PRIVATE convoke_nccl Threads::Threads ${CMAKE_DL_LIBS})
# An RPATH, unlike a RUNPATH, wins over a real NCCL in LD_LIBRARY_PATH.
target_link_options(nccl_program PRIVATE LINKER:--disable-new-dtags)

find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)
set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cluster PYTHONDONTWRITEBYTECODE=1
    NCCL_HEADER=${NCCL_HEADER} PROGRAM_nccl_program=$<TARGET_FILE:nccl_program>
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
