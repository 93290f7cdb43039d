convoke_add_suite(encryption)

add_executable(exit_during_tls programs/exit_during_tls.cpp)
target_link_libraries(exit_during_tls PRIVATE convoke_internals)
add_test(NAME encryption_exit COMMAND exit_during_tls)
set_tests_properties(encryption_exit PROPERTIES LABELS nosan TIMEOUT ${suite_seconds})

convoke_add_cluster_test(test_encrypted_pairs.py PROGRAMS convoke convoke_tool LABELS nosan)
convoke_add_cluster_test(test_tampering.py PROGRAMS puppet)
set_property(TEST cluster_tampering APPEND PROPERTY ENVIRONMENT_MODIFICATION
             PYTHONPATH=path_list_append:${CMAKE_CURRENT_SOURCE_DIR}/../failures)
