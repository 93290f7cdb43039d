# A C project that knows Convoke only as an installed package.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES C)

find_package(Convoke 1.0 REQUIRED COMPONENTS static)

file(GLOB sources ../../abi/collectives*.c)
add_compile_options(-std=c99 -pedantic -Wall -Werror)
foreach(library convoke convoke_static)
  add_executable(with_${library} ${sources})
  target_link_libraries(with_${library} PRIVATE Convoke::${library})
endforeach()
