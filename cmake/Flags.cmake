set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# Contraction would make a reduction's bits depend on the processor. Designated initializers leave
# fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers -ffp-contract=off)
if(CONVOKE_WERROR)
  add_compile_options(-Werror)
endif()
if(CONVOKE_SANITIZE)
  add_compile_options(-fsanitize=${CONVOKE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # g++ raises false alarms of this kind in instrumented code. The other builds keep the warning.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  # Clang 14 cannot compile a coroutine with this check.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${CONVOKE_SANITIZE})
  # Clang puts the runtime in the program, and a C program needs its C++ part for the library.
  add_link_options($<$<LINK_LANG_AND_ID:C,Clang>:--driver-mode=g++>)
endif()
