if(NOT CONVOKE_PYTHON)
  return()
endif()

# A test of the package in BUILD/python. It may import this folder's forking.py, and the harness.
function(convoke_add_python_test name python file)
  add_test(NAME ${name} COMMAND ${as_plain_user} ${python} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set(helpers ${CMAKE_CURRENT_FUNCTION_LIST_DIR}:${PROJECT_SOURCE_DIR}/tests/cluster)
  set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python:${helpers} PYTHONDONTWRITEBYTECODE= ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS "all;nosan"
                       TIMEOUT 1200)
endfunction()

foreach(name operations arrays lifetimes shims)
  convoke_add_python_test(python_${name} ${CONVOKE_PYTHON} test_${name}.py)
endforeach()

# This one builds and installs the package, which needs the developer's own caches.
unset(as_plain_user)
convoke_add_python_test(python_pip ${CONVOKE_PYTHON} test_pip.py CXX=${CMAKE_CXX_COMPILER}
                        CC=${CMAKE_C_COMPILER} WERROR=${CONVOKE_WERROR} VERSION=${PROJECT_VERSION})
