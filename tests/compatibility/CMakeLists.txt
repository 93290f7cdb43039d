if(CONVOKE_SANITIZE)
  return()
endif()

convoke_add_suite(wire)
target_compile_definitions(test_wire PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
convoke_add_cluster_test(test_outputs.py PROGRAMS convoke_tool test_topology trainer)

# The baseline describes the x86-64 library, as g++ builds it.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  return()
endif()

# abidiff reads types from debugging information, so the library is linked again with that of its C
# ABI. A twin has two fields of one struct swapped, which the test must notice.
file(READ ${PROJECT_SOURCE_DIR}/bindings/c/convoke.h header)
string(REGEX REPLACE "(  const int\\* ranks_at_fault;[^\n]*\n)(  size_t fault_count;\n)" "\\2\\1"
       header "${header}")
file(CONFIGURE OUTPUT swapped/convoke.h CONTENT "${header}" @ONLY)

file(GLOB abi_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bindings/c/*.cpp)
convoke_join_folders(abi_sources)
foreach(library described described_swapped)
  add_library(${library} SHARED ${abi_sources})
  target_compile_options(${library} PRIVATE -g)
  target_link_libraries(${library} PRIVATE convoke_internals)
  target_link_options(${library} PRIVATE LINKER:--version-script=${convoke_version_script})
  set_target_properties(${library} PROPERTIES NO_SONAME ON)
endforeach()
target_compile_options(described_swapped PRIVATE
                       -include ${CMAKE_CURRENT_BINARY_DIR}/swapped/convoke.h)

convoke_add_cluster_test(test_compatibility.py PROGRAMS described described_swapped)
