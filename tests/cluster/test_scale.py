"""Many ranks in one job, and many jobs in one process."""

from harness import ClusterTest, main, program
from reports import convoke_run, read_hellos, run_cycles

# With one arena, and no cache of freed blocks or of stacks, glibc holds only what is in use.
EXACT_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"
    ":glibc.pthread.stack_cache_size=0"
}


class Scale(ClusterTest):
    def test_256_ranks_on_16_hosts(self):
        hosts = self.cluster.add_hosts(16)
        job = convoke_run(hosts, 16, "tcp://node-0:29500", [program("hello")])
        hellos = read_hellos(job.check(), 256)
        # A connection to every peer would take at least 255.
        self.assertLess(max(hello.descriptors for hello in hellos), 100)

    def test_1000_cycles_leak_nothing(self):
        for rank in run_cycles(self.cluster, 1000, EXACT_MEMORY):
            self.assertEqual(rank.after.descriptors, rank.before.descriptors)
            self.assertEqual(rank.after.threads, 1)
            # The smallest block or one page, if lost in each cycle, would be thrice the margin.
            self.assertLess(rank.after.heap_bytes - rank.early.heap_bytes, 8192, rank)
            self.assertLess(rank.after.mapped_kib - rank.early.mapped_kib, 1024, rank)


if __name__ == "__main__":
    main()
