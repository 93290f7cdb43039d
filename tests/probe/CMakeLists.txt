find_package(nlohmann_json REQUIRED)
set(tool ${PROJECT_SOURCE_DIR}/tools/convoke)
convoke_add_suite(probe ${tool}/display/words.cpp ${tool}/probe/cluster_text.cpp
                  ${tool}/probe/cluster_update.cpp ${tool}/probe/interfaces.cpp
                  ${tool}/probe/json_editor.cpp ${tool}/probe/rounds.cpp ${tool}/probe/sites.cpp
                  ${tool}/probe/verdict.cpp ${tool}/probe/warnings.cpp)
target_link_libraries(test_probe PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(test_probe PRIVATE ${tool})

convoke_add_cluster_test(test_probe.py PROGRAMS convoke_tool)
convoke_add_cluster_test(test_probe_sites.py PROGRAMS convoke_tool delay_line LABELS nosan)
convoke_add_cluster_test(test_slow_links.py PROGRAMS convoke_tool LABELS nosan)
