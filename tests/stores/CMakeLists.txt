convoke_add_suite(stores)
# It is long and mostly waits, so it starts early, while other tests can fill the time.
set_tests_properties(stores PROPERTIES COST 100)
