convoke_add_suite(device)
target_sources(test_device PRIVATE ../abi/ranks.cpp)
