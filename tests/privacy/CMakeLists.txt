add_executable(member member.c)
target_compile_definitions(member PRIVATE _GNU_SOURCE)
target_link_libraries(member PRIVATE Convoke::convoke)

foreach(name strangers neighbours stores wire old_release)
  convoke_add_cluster_test(test_${name}.py PROGRAMS member)
endforeach()
# Only root, or a user with a range in /etc/subuid, can be several users.
convoke_add_cluster_test(test_users.py NEEDS_ROOT PROGRAMS member convoke LABELS nosan)
convoke_add_cluster_test(test_launched.py NEEDS_ROOT PROGRAMS member convoke LABELS all nosan)
