add_executable(elastic elastic.c)
target_link_libraries(elastic PRIVATE Convoke::convoke)
