foreach(example allreduce elastic)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE Convoke::convoke)
endforeach()

add_executable(allreduce_cpp allreduce.cpp)
target_link_libraries(allreduce_cpp PRIVATE Convoke::convoke)
