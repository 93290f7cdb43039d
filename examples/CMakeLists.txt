foreach(example allreduce elastic)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE Convoke::convoke)
endforeach()
