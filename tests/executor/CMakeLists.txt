convoke_add_suite(executor)
