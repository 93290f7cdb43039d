# Ranks for the tests in tests/cluster. They are optimised, since they fill and check gigabytes.
file(GLOB collectives_sources CONFIGURE_DEPENDS collectives*.c)
add_executable(collectives ${collectives_sources})
add_executable(footprint footprint.c)
foreach(program collectives footprint)
  target_compile_options(${program} PRIVATE -O3)
  target_link_libraries(${program} PRIVATE Convoke::convoke ${CMAKE_DL_LIBS})
endforeach()

set_source_files_properties(collective.cpp reference.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(deadlines_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS COLLECTIVES_PROGRAM="$<TARGET_FILE:collectives>")
convoke_add_suite(abi)
add_dependencies(test_abi collectives)
