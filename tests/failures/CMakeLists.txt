# Optimised, since it fills and checks every buffer.
add_executable(puppet puppet.c puppet_calls.c)
target_compile_options(puppet PRIVATE -O3)
target_link_libraries(puppet PRIVATE Convoke::convoke Threads::Threads)

foreach(topic culprits mismatches guest insight)
  convoke_add_cluster_test(test_${topic}.py PROGRAMS puppet LABELS nosan)
endforeach()
convoke_add_cluster_test(test_recovery.py PROGRAMS puppet allreduce elastic convoke_tool
                         LABELS nosan)

# These two stand for the rest under the sanitizers.
convoke_add_cluster_test(test_abort.py PROGRAMS puppet)
convoke_add_cluster_test(test_chaos.py PROGRAMS puppet)
