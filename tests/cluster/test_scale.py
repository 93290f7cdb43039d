"""Many ranks in one job, and many jobs in one process."""

from harness import SOAK, ClusterTest, main, program
from reports import convoke_run, read_hellos, run_cycles

STORE = "tcp://node-0:29500"
LIMITED = ["unshare", "--user", "--map-root-user", "prlimit", "--nofile=1024:1024"]

# With one arena, and no cache of freed blocks or of stacks, glibc holds only what is in use.
EXACT_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"
    ":glibc.pthread.stack_cache_size=0"
}


class Scale(ClusterTest):
    def test_many_ranks_on_16_hosts_with_1024_descriptors(self):
        size = 1024 if SOAK else 256
        hosts = self.cluster.add_hosts(16)
        command = [*LIMITED, program("hello"), "more"]
        hellos = read_hellos(convoke_run(hosts, size // 16, STORE, command).check(), size)
        # A connection to every peer would take at least 255.
        self.assertLess(max(hello.descriptors for hello in hellos), 128)

    def test_what_rank_0_sends_is_linear_in_the_size(self):
        alone, other = self.cluster.add_hosts(2)

        def bytes_sent(size):
            before = alone.traffic().sent
            placement = [alone] + [other] * (size - 1)
            self.cluster.launch([program("hello")], placement, {"CONVOKE_STORE": STORE}).check()
            return alone.traffic().sent - before

        # A table for each rank would make it 16 times as much.
        self.assertLess(bytes_sent(128), 8 * bytes_sent(32))

    def test_rank_0_needs_no_descriptor_for_each_rank(self):
        placement = self.cluster.add_hosts(4) * 32
        command = ["prlimit", "--nofile=96:96", program("hello")]
        read_hellos(self.cluster.launch(command, placement, {"CONVOKE_STORE": STORE}).check(), 128)

    def test_rank_0_says_at_once_that_it_has_no_descriptor(self):
        placement = self.cluster.add_hosts(2)
        env = {"CONVOKE_STORE": STORE, "CONVOKE_TIMEOUT": "20s"}
        # Each limit stops it at another step, and one is enough to start.
        for limit in range(8, 40):
            command = ["prlimit", f"--nofile={limit}:{limit}", program("hello")]
            first = self.cluster.start_rank(command, placement, 0, env)
            second = self.cluster.start_rank([program("hello")], placement, 1, env)
            status = first.wait()
            second.close()
            if status == 0:
                return
            self.assertIn("ulimit -n", first.output)
            self.assertNotIn("_TIMEOUT", first.output)
        self.fail("no limit was enough")

    def test_1000_cycles_leak_nothing(self):
        for rank in run_cycles(self.cluster, 1000, EXACT_MEMORY):
            self.assertEqual(rank.after.descriptors, rank.before.descriptors)
            self.assertEqual(rank.after.threads, 1)
            # The smallest block or one page, if lost in each cycle, would be thrice the margin.
            self.assertLess(rank.after.heap_bytes - rank.early.heap_bytes, 8192, rank)
            self.assertLess(rank.after.mapped_kib - rank.early.mapped_kib, 1024, rank)


if __name__ == "__main__":
    main()
