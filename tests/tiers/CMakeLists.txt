convoke_add_suite(tiers)
target_compile_definitions(test_tiers PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")

add_executable(traffic traffic.c)
target_include_directories(traffic PRIVATE ../cluster/programs)
target_compile_definitions(traffic PRIVATE _GNU_SOURCE)
target_link_libraries(traffic PRIVATE Convoke::convoke)

convoke_add_cluster_test(test_tiers.py PROGRAMS collectives traffic)
convoke_add_cluster_test(test_far_links.py PROGRAMS collectives delay_line traffic LABELS nosan)
convoke_add_cluster_test(test_torus.py PROGRAMS collectives traffic LABELS nosan)

find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)
set(environment PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
    TOOL=$<TARGET_FILE:convoke_tool>)
add_test(NAME tool_plan COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_plan.py)
set_tests_properties(tool_plan PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
