convoke_add_cluster_test(test_pages.py LABELS nosan)
convoke_add_cluster_test(test_examples.py PROGRAMS convoke convoke_tool allreduce LABELS nosan)
