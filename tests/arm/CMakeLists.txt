add_executable(digest digest.c)
target_link_libraries(digest PRIVATE Convoke::convoke)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  convoke_add_cluster_test(test_arm.py PROGRAMS digest collectives LABELS all nosan)
endif()
