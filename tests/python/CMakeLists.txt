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

if(CONVOKE_TORCH_PYTHON AND CONVOKE_JAX_PYTHON)
  # The soak gives the wheel every supported release's backend.
  set(releases WHEEL_TORCH=${CONVOKE_TESTED_TORCH} WHEEL_JAX=${CONVOKE_TESTED_JAX})
  set(folder PACKAGES_FOLDER=${CMAKE_CURRENT_BINARY_DIR}/packages)
  # It starts first and takes one core, so that other tests fill the time in which it downloads.
  add_test(NAME python_wheel_builds COMMAND ${PROJECT_SOURCE_DIR}/scripts/package.sh wheel)
  set_tests_properties(python_wheel_builds PROPERTIES FIXTURES_SETUP wheel LABELS "all;nosan"
                       ENVIRONMENT "${folder};${releases};CMAKE_BUILD_PARALLEL_LEVEL=1"
                       COST 1000 TIMEOUT 2400)
  convoke_add_python_test(python_wheel ${CONVOKE_PYTHON} test_wheel.py ${folder}
                          TORCH_PYTHON=${CONVOKE_TORCH_PYTHON} JAX_PYTHON=${CONVOKE_JAX_PYTHON})
  set_tests_properties(python_wheel PROPERTIES FIXTURES_REQUIRED wheel SKIP_RETURN_CODE 77)
endif()

# This one builds and installs the package, which needs the developer's own caches.
unset(as_plain_user)
convoke_add_python_test(python_pip ${CONVOKE_PYTHON} test_pip.py CXX=${CMAKE_CXX_COMPILER}
                        CC=${CMAKE_C_COMPILER} WERROR=${CONVOKE_WERROR} VERSION=${PROJECT_VERSION})
