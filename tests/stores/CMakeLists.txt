convoke_add_suite(stores)
