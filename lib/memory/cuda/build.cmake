# The GPU kernels: one fat binary, which kernel_image.cpp embeds. Nothing else of the toolkit
# goes into the library.
option(CONVOKE_WITH_CUDA "Build the GPU kernels, if nvcc is here" ON)
set(CONVOKE_CUDA_ARCHITECTURES 75 80 90 100 120 CACHE STRING
    "The GPUs that get machine code. Other ones compile the first one's PTX")
find_program(CONVOKE_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)

if(NOT CONVOKE_WITH_CUDA)
  message(STATUS "Convoke: CUDA is switched off")
  return()
elseif(NOT CONVOKE_NVCC)
  message(STATUS "Convoke: CUDA is left out, since there is no nvcc")
  return()
endif()

execute_process(COMMAND ${CONVOKE_NVCC} --version OUTPUT_VARIABLE nvcc_version)
string(REGEX MATCH "release ([0-9]+)\\.([0-9]+)" nvcc_release "${nvcc_version}")
if(NOT CMAKE_MATCH_1 GREATER_EQUAL 12)
  message(STATUS "Convoke: CUDA is left out, since ${CONVOKE_NVCC} is older than CUDA 12")
  return()
endif()
math(EXPR toolkit_version "${CMAKE_MATCH_1} * 1000 + ${CMAKE_MATCH_2} * 10")

execute_process(COMMAND ${CONVOKE_NVCC} --list-gpu-code OUTPUT_VARIABLE known_targets)
string(REGEX MATCHALL "sm_[0-9]+" known_targets "${known_targets}")
list(GET CONVOKE_CUDA_ARCHITECTURES 0 oldest)
set(kernel_targets compute_${oldest})
foreach(architecture ${CONVOKE_CUDA_ARCHITECTURES})
  if(sm_${architecture} IN_LIST known_targets)
    string(APPEND kernel_targets ,sm_${architecture})
  endif()
endforeach()
message(STATUS "Convoke: CUDA is built, with ${CONVOKE_NVCC} (${nvcc_release}) for ${kernel_targets}")
set(convoke_has_cuda ON)

set(kernel_sources kernels.cu collective.cuh fold.hpp intrinsics.cuh mailbox.hpp serve.cuh window.hpp
    ../device_task.hpp ../../reduce/element.hpp)
list(TRANSFORM kernel_sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)

# ccache cannot see the file that kernel_image.cpp embeds, so a hash on its command line stands for it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_sources})
set(kernel_hash "${nvcc_version}${kernel_targets}")
foreach(source ${kernel_sources} ${CMAKE_CURRENT_LIST_FILE} ${PROJECT_SOURCE_DIR}/bindings/c/convoke.h)
  file(READ ${source} contents)
  string(SHA256 kernel_hash "${kernel_hash}${contents}")
endforeach()

# Contraction would give other bits than the CPU's. The -c is for ccache, which needs to see one.
set(kernel_image ${PROJECT_BINARY_DIR}/kernels.fatbin)
add_custom_command(
  OUTPUT ${kernel_image}
  COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CONVOKE_NVCC} -std=c++20 --expt-relaxed-constexpr
          --fmad=false -arch=compute_${oldest} -code=${kernel_targets} -Xfatbin=-compress-all
          -I${PROJECT_SOURCE_DIR}/lib -I${PROJECT_SOURCE_DIR}/bindings/c --fatbin -c
          ${PROJECT_SOURCE_DIR}/lib/memory/cuda/kernels.cu -o ${kernel_image}
  DEPENDS ${kernel_sources}
  COMMENT "Building the GPU kernels"
  VERBATIM)
target_sources(convoke_objects PRIVATE ${kernel_image})
set_source_files_properties(
  lib/memory/cuda/kernel_image.cpp PROPERTIES OBJECT_DEPENDS ${kernel_image} COMPILE_DEFINITIONS
  "CONVOKE_KERNEL_IMAGE=\"${kernel_image}\";CONVOKE_TOOLKIT_VERSION=${toolkit_version};CONVOKE_KERNEL_HASH=${kernel_hash}")
