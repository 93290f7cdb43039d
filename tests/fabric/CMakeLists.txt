if(NOT convoke_has_fabric)
  return()
endif()

add_executable(ping_pong ping_pong.c)
target_compile_definitions(ping_pong PRIVATE _GNU_SOURCE)
target_link_libraries(ping_pong PRIVATE Convoke::convoke)
