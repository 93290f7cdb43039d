find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)

set(environment BUILD=${PROJECT_BINARY_DIR} VERSION=${PROJECT_VERSION} CMAKE=${CMAKE_COMMAND}
    CMAKE_GENERATOR=${CMAKE_GENERATOR} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
    PYTHON=${CONVOKE_PYTHON} PYTHONDONTWRITEBYTECODE=1)

function(add_install_test name file labels)
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS "${labels}"
                       TIMEOUT 1800)
endfunction()

add_install_test(install test_install.py nosan)
add_install_test(install_configure test_configure.py nosan)
add_install_test(install_deb test_deb.py "all;nosan")
if(CONVOKE_PYTHON)
  add_install_test(install_languages test_languages.py "all;nosan")
endif()
