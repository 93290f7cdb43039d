add_executable(warm_calls warm_calls.c)
target_link_libraries(warm_calls PRIVATE Convoke::convoke)
convoke_add_cluster_test(test_fast_path.py PROGRAMS warm_calls LABELS nosan)
