find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)

set(machines ${CMAKE_CURRENT_BINARY_DIR}/machines)
add_custom_command(OUTPUT ${machines}/rails.xml DEPENDS machines.py
                   COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/machines.py ${machines})

convoke_add_suite(topology)
target_sources(test_topology PRIVATE ${machines}/rails.xml)
target_compile_definitions(test_topology PRIVATE MACHINES="${machines}")

set(environment PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
    TOOL=$<TARGET_FILE:convoke_tool>)
add_test(NAME tool_topo COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_topo.py)
set_tests_properties(tool_topo PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)

convoke_add_cluster_test(test_sysfs.py PROGRAMS convoke_tool)
