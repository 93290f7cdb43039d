# The simulation takes millions of steps.
set_source_files_properties(simulation.cpp PROPERTIES COMPILE_OPTIONS -O1)
convoke_add_suite(failover)
convoke_add_cluster_test(test_failover.py PROGRAMS puppet delay_line LABELS nosan)
convoke_add_cluster_test(test_link_chaos.py PROGRAMS puppet delay_line)
convoke_add_cluster_test(test_endings.py PROGRAMS puppet)
set_property(TEST cluster_failover cluster_link_chaos cluster_endings APPEND
             PROPERTY ENVIRONMENT_MODIFICATION
             PYTHONPATH=path_list_append:${CMAKE_CURRENT_SOURCE_DIR}/../failures)
