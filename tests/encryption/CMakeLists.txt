convoke_add_suite(encryption)

add_executable(exit_during_tls programs/exit_during_tls.cpp)
target_link_libraries(exit_during_tls PRIVATE convoke_internals)
add_test(NAME encryption_exit COMMAND exit_during_tls)
set_tests_properties(encryption_exit PROPERTIES LABELS nosan TIMEOUT ${suite_seconds})
