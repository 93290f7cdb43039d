find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)

convoke_add_suite(tools ${PROJECT_SOURCE_DIR}/tools/convoke/run/cores.cpp)
target_include_directories(test_tools PRIVATE ${PROJECT_SOURCE_DIR}/tools/convoke)

# Both benchmarks again, over an allreduce that can be made to give a wrong element.
foreach(objects convoke_tool_objects compare_loop)
  add_executable(faulty_${objects} faulty/allreduce.cpp)
  target_link_libraries(faulty_${objects} PRIVATE ${objects} convoke_static)
  target_link_options(faulty_${objects} PRIVATE LINKER:--wrap=convoke_allreduce)
endforeach()

set(environment PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=${PROJECT_SOURCE_DIR}/tools
    TOOL=$<TARGET_FILE:convoke_tool> FAULTY_TOOL=$<TARGET_FILE:faulty_convoke_tool_objects>
    FAULTY_LOOP=$<TARGET_FILE:faulty_compare_loop> SANITIZERS=${CONVOKE_SANITIZE})
foreach(name run bench info compare)
  add_test(NAME tool_${name}
           COMMAND ${as_plain_user} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(tool_${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endforeach()

add_executable(faulty_driven_loop faulty/allreduce.cpp)
target_link_libraries(faulty_driven_loop PRIVATE driven_objects)
target_link_options(faulty_driven_loop PRIVATE LINKER:--wrap=convoke_allreduce)
convoke_add_cluster_test(test_measure.py PROGRAMS convoke_tool delay_line faulty_driven_loop
                         LABELS nosan)
set(tools ${PROJECT_SOURCE_DIR}/tools)
set_property(TEST cluster_measure APPEND PROPERTY ENVIRONMENT
             PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cluster:${tools}:${tools}/measure)
