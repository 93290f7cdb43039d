if(NOT CONVOKE_PYTHON OR NOT CONVOKE_TORCH_PYTHON)
  return()
endif()

# The first to run compiles the backend, while any other waits for it.
set(compiler "${CMAKE_CXX_COMPILER} -Wall -Wextra $<$<BOOL:${CONVOKE_WERROR}>:-Werror>")
foreach(name operations groups stores order endings training first_use upstream)
  convoke_add_python_test(torch_${name} ${CONVOKE_TORCH_PYTHON} test_${name}.py "CXX=${compiler}")
endforeach()
