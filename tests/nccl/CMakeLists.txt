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

convoke_add_cluster_test(test_nccl.py PROGRAMS nccl_program convoke_nccl LABELS all)
set_property(TEST cluster_nccl APPEND PROPERTY ENVIRONMENT NCCL_HEADER=${NCCL_HEADER})
