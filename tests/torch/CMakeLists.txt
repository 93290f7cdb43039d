if(NOT CONVOKE_PYTHON OR NOT CONVOKE_TORCH_PYTHON)
  return()
endif()

# The first to run compiles the backend, while any other waits for it.
foreach(name operations groups training first_use upstream)
  convoke_add_python_test(torch_${name} ${CONVOKE_TORCH_PYTHON} test_${name}.py)
endforeach()
