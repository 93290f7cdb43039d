# The simulation takes millions of steps.
set_source_files_properties(simulation.cpp PROPERTIES COMPILE_OPTIONS -O1)
convoke_add_suite(rails)
convoke_add_cluster_test(test_rails.py PROGRAMS collectives delay_line puppet LABELS nosan)
convoke_add_cluster_test(test_management.py PROGRAMS puppet)
set_property(TEST cluster_rails cluster_management APPEND PROPERTY ENVIRONMENT_MODIFICATION
             PYTHONPATH=path_list_append:${CMAKE_CURRENT_SOURCE_DIR}/../failures)
