convoke_add_suite(messages)

add_executable(many_messages many_messages.c)
target_link_libraries(many_messages PRIVATE Convoke::convoke)
convoke_add_cluster_test(test_many_messages.py PROGRAMS many_messages LABELS nosan)
