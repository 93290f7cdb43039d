# Thousands of runs spend their time here.
set_source_files_properties(simulation.cpp PROPERTIES COMPILE_OPTIONS -O1)
convoke_add_suite(membership)
