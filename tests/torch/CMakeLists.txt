if(NOT CONVOKE_PYTHON OR NOT CONVOKE_TORCH_PYTHON)
  return()
endif()

# The first to run compiles the backend, while any other waits for it.
set(compiler "${CMAKE_CXX_COMPILER} -Wall -Wextra $<$<BOOL:${CONVOKE_WERROR}>:-Werror>")
foreach(name operations groups stores order endings training first_use upstream gloo reconfigure
        devices)
  convoke_add_python_test(torch_${name} ${CONVOKE_TORCH_PYTHON} test_${name}.py "CXX=${compiler}")
endforeach()

if(convoke_has_cuda)
  convoke_add_python_test(torch_streams ${CONVOKE_TORCH_PYTHON} test_streams.py "CXX=${compiler}"
                          SIMULATED_CUDA=$<TARGET_SONAME_FILE:simulated_cuda>)
endif()

convoke_add_python_test(torch_frameworks ${CONVOKE_TORCH_PYTHON} test_frameworks.py "CXX=${compiler}"
                        PROGRAM_convoke_tool=$<TARGET_FILE:convoke_tool>)
set_tests_properties(torch_frameworks PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3600)
