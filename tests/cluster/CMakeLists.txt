# Makes a Python file that uses the harness one CTest test: test_NAME.py becomes cluster_NAME.
#
#   convoke_add_cluster_test(test_NAME.py [PROGRAMS target...] [LABELS label...])
#
# In the file, program("target") is that executable's path.
function(convoke_add_cluster_test file)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PROGRAMS;LABELS")
  find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)
  string(REGEX REPLACE "^test_(.*)\\.py$" "cluster_\\1" name ${file})
  set(environment PYTHONPATH=${CMAKE_CURRENT_FUNCTION_LIST_DIR} PYTHONDONTWRITEBYTECODE=1)
  foreach(target ${arg_PROGRAMS})
    list(APPEND environment PROGRAM_${target}=$<TARGET_FILE:${target}>)
  endforeach()
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS "${arg_LABELS}"
                       SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

convoke_add_cluster_test(test_harness.py)
convoke_add_cluster_test(test_collectives.py PROGRAMS collectives)
convoke_add_cluster_test(test_large.py PROGRAMS collectives footprint LABELS nosan)

foreach(program hello cycles confined)
  add_executable(${program} programs/${program}.c)
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
  target_link_libraries(${program} PRIVATE Convoke::convoke)
endforeach()
target_link_libraries(confined PRIVATE seccomp)

convoke_add_cluster_test(test_startup.py PROGRAMS collectives convoke_tool cycles hello)
convoke_add_cluster_test(test_situations.py PROGRAMS collectives confined LABELS nosan)
convoke_add_cluster_test(test_scale.py PROGRAMS convoke_tool cycles hello LABELS nosan)
convoke_add_cluster_test(test_launchers.py PROGRAMS hello LABELS all nosan)
