convoke_add_suite(meeting)
