convoke_add_cluster_test(test_harness.py PROGRAMS delay_line)
convoke_add_cluster_test(test_collectives.py PROGRAMS collectives)
convoke_add_cluster_test(test_large.py PROGRAMS collectives footprint LABELS nosan)
# Beside another test, a rank's peak over TCP varies by megabytes from run to run.
set_tests_properties(cluster_large PROPERTIES PROCESSORS 2)

foreach(program hello cycles confined closed_streams many_groups)
  add_executable(${program} programs/${program}.c)
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
  target_link_libraries(${program} PRIVATE Convoke::convoke)
endforeach()
target_link_libraries(confined PRIVATE seccomp)

add_library(own_allocator MODULE programs/own_allocator.cpp)

add_executable(delay_line programs/delay_line.c)
target_compile_definitions(delay_line PRIVATE _GNU_SOURCE)

convoke_add_cluster_test(test_startup.py PROGRAMS collectives convoke_tool cycles hello)
convoke_add_cluster_test(test_situations.py PROGRAMS collectives confined LABELS nosan)
convoke_add_cluster_test(test_scale.py PROGRAMS convoke_tool cycles hello LABELS nosan)
# Its 1,024 ranks would starve any test beside it.
set_tests_properties(cluster_scale PROPERTIES PROCESSORS 2)
# Slurm's daemons must be able to change their groups.
convoke_add_cluster_test(test_launchers.py NEEDS_ROOT PROGRAMS convoke_tool hello LABELS all nosan)
convoke_add_cluster_test(test_limits.py PROGRAMS collectives convoke_tool hello LABELS nosan)
convoke_add_cluster_test(test_odd_programs.py PROGRAMS closed_streams collectives own_allocator
                         LABELS nosan)
# It needs a high hard limit on descriptors, and gives up its privileges itself.
convoke_add_cluster_test(test_many_groups.py NEEDS_ROOT PROGRAMS many_groups LABELS nosan)
