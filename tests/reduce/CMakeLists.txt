convoke_add_suite(reduce)
