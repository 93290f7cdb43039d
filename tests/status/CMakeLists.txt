set(tool ${PROJECT_SOURCE_DIR}/tools/convoke)
convoke_add_suite(status ${tool}/display/words.cpp ${tool}/status/table.cpp)
target_include_directories(test_status PRIVATE ${tool})

add_executable(trainer trainer.c)
target_compile_definitions(trainer PRIVATE _GNU_SOURCE)
target_link_libraries(trainer PRIVATE Convoke::convoke)

convoke_add_cluster_test(test_status.py PROGRAMS trainer convoke_tool)
convoke_add_cluster_test(test_verdicts.py PROGRAMS trainer convoke_tool LABELS nosan)
convoke_add_cluster_test(test_prometheus.py PROGRAMS trainer convoke_tool LABELS all nosan)
# Only root, or a user with a range in /etc/subuid, can be several users.
convoke_add_cluster_test(test_status_users.py NEEDS_ROOT PROGRAMS trainer convoke_tool convoke
                         LABELS nosan)

if(CONVOKE_PYTHON AND CONVOKE_TORCH_PYTHON AND CONVOKE_JAX_PYTHON)
  convoke_add_cluster_test(test_status_frameworks.py PROGRAMS convoke_tool LABELS all nosan)
  # The compiler is that of PyTorch's other tests, so that the backend is built only once.
  set_property(TEST cluster_status_frameworks APPEND PROPERTY ENVIRONMENT
               PACKAGE=${PROJECT_BINARY_DIR}/python PROGRAM_python=${CONVOKE_PYTHON}
               PROGRAM_torch=${CONVOKE_TORCH_PYTHON} PROGRAM_jax=${CONVOKE_JAX_PYTHON}
               "CXX=${CMAKE_CXX_COMPILER} -Wall -Wextra $<$<BOOL:${CONVOKE_WERROR}>:-Werror>")
endif()
