# The Python package: a wheel under pip, and otherwise BUILD/python, a folder for PYTHONPATH.
if(NOT PROJECT_NAME)
  # pip was given this folder, so build the repository's root, which includes this file again.
  cmake_minimum_required(VERSION 3.22)
  project(ConvokePython LANGUAGES C CXX)
  add_subdirectory(../.. convoke)
  return()
endif()

if(CONVOKE_PYTHON)
  set(Python_EXECUTABLE ${CONVOKE_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(convoke_python NB_SUPPRESS_WARNINGS ${native_sources})
target_link_libraries(convoke_python PRIVATE Convoke::convoke)
set_target_properties(convoke_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN/lib)

set(header ${PROJECT_SOURCE_DIR}/bindings/c/convoke.h)
if(NOT SKBUILD)
  include(InPlace.cmake)
  return()
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(DIRECTORY convoke DESTINATION . PATTERN __pycache__ EXCLUDE)
install(TARGETS convoke_python DESTINATION convoke)
install(FILES ${header} DESTINATION convoke/include)
set_target_properties(convoke_nccl PROPERTIES INSTALL_RPATH $ORIGIN/.. BUILD_WITH_INSTALL_RPATH ON)
# A wheel cannot hold symbolic links.
install(PROGRAMS $<TARGET_FILE:convoke> DESTINATION convoke/lib RENAME libconvoke.so.1)
install(PROGRAMS $<TARGET_FILE:convoke_nccl> DESTINATION convoke/lib/nccl RENAME libnccl.so.2)
install(PROGRAMS $<TARGET_FILE:convoke_tool> DESTINATION ${SKBUILD_SCRIPTS_DIR})
