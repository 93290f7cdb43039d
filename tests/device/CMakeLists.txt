convoke_add_suite(device ../abi/ranks.cpp)
