# Linked statically, which shows that convoke.hpp's names do not clash with the library's own.
convoke_add_suite(wrapper)
