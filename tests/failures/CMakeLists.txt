# Optimised, since it fills and checks every buffer.
add_executable(puppet puppet.c puppet_calls.c)
target_compile_options(puppet PRIVATE -O3)
target_link_libraries(puppet PRIVATE Convoke::convoke Threads::Threads)

# Its loop is the first block of C in the manual's page on failures.
set(page ${PROJECT_SOURCE_DIR}/docs/failures.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} manual)
string(REGEX MATCH "```c\n([^`]*)```" recipe "${manual}")
file(CONFIGURE OUTPUT recipe.inc CONTENT "${CMAKE_MATCH_1}" @ONLY)
add_executable(steps steps.c)
target_include_directories(steps PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(steps PRIVATE Convoke::convoke)

foreach(topic culprits mismatches guest insight)
  convoke_add_cluster_test(test_${topic}.py PROGRAMS puppet LABELS nosan)
endforeach()
convoke_add_cluster_test(test_recovery.py PROGRAMS puppet allreduce elastic convoke_tool
                         LABELS nosan)

# These three stand for the rest under the sanitizers.
convoke_add_cluster_test(test_abort.py PROGRAMS puppet)
convoke_add_cluster_test(test_agree.py PROGRAMS puppet steps)
convoke_add_cluster_test(test_chaos.py PROGRAMS puppet)
