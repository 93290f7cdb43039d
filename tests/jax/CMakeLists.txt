# CONVOKE_JAX_PYTHON is a Python with JAX, of the same version as CONVOKE_PYTHON.
if(NOT CONVOKE_PYTHON OR NOT CONVOKE_JAX_PYTHON)
  return()
endif()

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/cluster
    PYTHONDONTWRITEBYTECODE=1)
foreach(name rewrite jobs)
  add_test(NAME jax_${name}
           COMMAND ${as_plain_user} ${CONVOKE_JAX_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(jax_${name} PROPERTIES ENVIRONMENT "${environment}" LABELS "all;nosan"
                       SKIP_RETURN_CODE 77 TIMEOUT 1800)
endforeach()
