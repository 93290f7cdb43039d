# libnccl.so.2, over the C ABI. It has a folder of its own, so that it shadows NCCL only by choice.
if(NOT CONVOKE_WITH_NCCL)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
convoke_join_folders(sources)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(convoke_nccl SHARED ${sources})
target_include_directories(convoke_nccl PRIVATE .)
target_compile_options(convoke_nccl PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(convoke_nccl PRIVATE Convoke::convoke Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: callbacks that it has given libconvoke must outlive a dlclose.
target_link_options(convoke_nccl PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(convoke_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 LINK_DEPENDS ${exports}
                      CXX_VISIBILITY_PRESET default INSTALL_RPATH $ORIGIN/../..)
