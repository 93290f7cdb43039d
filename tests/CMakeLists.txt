find_package(Catch2 REQUIRED)

if(CONVOKE_SANITIZE MATCHES "address")
  add_library(convoke_forked_leaks OBJECT support/forked_leaks.c)
  link_libraries(convoke_forked_leaks)
endif()

# Test code is left unoptimised, which makes it several times quicker to compile. A soak's samples are
# up to fifty times as long, though, and a sanitizer slows each one.
if("$ENV{SOAK}" STREQUAL "1" AND CONVOKE_SANITIZE)
  set(suite_seconds 14400)
else()
  add_compile_options(-O0)
  set(suite_seconds 1200)
endif()

# Goes before the command of a test that runs ranks.
set(as_plain_user ${CMAKE_CURRENT_SOURCE_DIR}/as-plain-user)

add_library(convoke_catch STATIC support/catch_main.cpp)
target_include_directories(convoke_catch PUBLIC .)
if(CONVOKE_SANITIZE)
  target_compile_definitions(convoke_catch PUBLIC CONVOKE_SANITIZED)
endif()
target_link_libraries(convoke_catch PUBLIC Catch2::Catch2)

# convoke_add_suite(NAME [SOURCE...])
#
# Makes this folder's *.cpp and those sources one Catch2 program, test_NAME, and one CTest test, NAME.
# The sanitizers' runs leave out the cases that are tagged [nosan]. Set a source's properties first.
function(convoke_add_suite name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(APPEND sources ${ARGN})
  convoke_join_folders(sources)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE convoke_catch convoke_internals)
  if(CONVOKE_SANITIZE)
    set(filter "~[nosan]~[.]")
  endif()
  add_test(NAME ${name} COMMAND ${as_plain_user} $<TARGET_FILE:test_${name}> ${filter})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${suite_seconds})
endfunction()

# Makes a Python file that uses the harness one CTest test: test_NAME.py becomes cluster_NAME.
#
#   convoke_add_cluster_test(test_NAME.py [NEEDS_ROOT] [PROGRAMS target...] [LABELS label...])
#
# In the file, program("target") is that executable's path.
function(convoke_add_cluster_test file)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NEEDS_ROOT" "" "PROGRAMS;LABELS")
  if(arg_NEEDS_ROOT)
    set(as_plain_user "")
  endif()
  find_package(Python3 3.10 REQUIRED QUIET COMPONENTS Interpreter)
  string(REGEX REPLACE "^test_(.*)\\.py$" "cluster_\\1" name ${file})
  set(environment PYTHONPATH=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cluster PYTHONDONTWRITEBYTECODE=1
      SANITIZERS=${CONVOKE_SANITIZE})
  foreach(target ${arg_PROGRAMS})
    list(APPEND environment PROGRAM_${target}=$<TARGET_FILE:${target}>)
  endforeach()
  add_test(NAME ${name}
           COMMAND ${as_plain_user} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS "${arg_LABELS}"
                       SKIP_RETURN_CODE 77 TIMEOUT ${suite_seconds})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
if(CONVOKE_SANITIZE STREQUAL "thread")
  # These run on one thread, where ThreadSanitizer has nothing to find.
  list(FILTER suites EXCLUDE REGEX
       "/(algorithms|executor|fuzz|membership|reduce|settings|tools|topology)/[^/]*$")
elseif(CMAKE_CROSSCOMPILING)
  list(FILTER suites INCLUDE REGEX "/(abi|arm|reduce)/[^/]*$")
endif()
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
