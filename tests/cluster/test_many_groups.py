"""Jobs that hold hundreds of communicators, starting from the usual `ulimit -n` of 1024."""

import re
import resource
from itertools import cycle, product

from harness import SOAK, ClusterTest, Job, main, program

RANKS = 16
KINDS = ("split", "subgroup", "root")
HELD = r"\A(\d+) descriptors, \d+ threads, soft limit (\d+), (\d+) selectable\n\Z"
HIGH = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
TIME_LIMIT = 900


class ManyGroups(ClusterTest):
    def start(self, hosts, kind, count, short=None, limit=HIGH, full=False, env=None):
        """The rank `short` gets the hard limit given."""
        machines = self.cluster.add_hosts(hosts)
        placement = [machines[rank * hosts // RANKS] for rank in range(RANKS)]
        job = Job()
        for rank in range(RANKS):
            hard = limit if rank == short else HIGH
            # Root is exempt from the limit on descriptors in flight, but not in a user namespace.
            command = ["unshare", "--user", "--map-root-user"]
            command += ["prlimit", f"--nofile={min(hard, 1024)}:{hard}"]
            command += [program("many_groups"), kind, str(count)]
            command += ["full"] if full and rank == short else []
            job.append(self.cluster.start_rank(command, placement, rank, env))
        return job

    def expect_named(self, hosts, kind, short, limit, **options):
        with self.subTest(hosts=hosts, kind=kind, short=short, limit=limit):
            job = self.start(hosts, kind, 500, short, limit, **options)
            try:
                job[short].expect(f"`ulimit -n` is {limit}: raise it", TIME_LIMIT)
                for rank in job[:short] + job[short + 1 :]:
                    rank.expect(r"at fault:.*\n")
                    self.assertIn(f"at fault: {short}; ", rank.output)
            finally:
                for rank in job:
                    rank.close()

    def test_many_leave_the_program_its_low_numbers(self):
        for hosts, kind in product((1, 4), KINDS):
            count = 500 if SOAK or (hosts, kind) == (1, "split") else 64
            with self.subTest(hosts=hosts, kind=kind):
                for output in self.start(hosts, kind, count).check(TIME_LIMIT):
                    self.assertRegex(output, HELD)
                    descriptors, limit, selectable = map(int, re.match(HELD, output).groups())
                    self.assertEqual(selectable, 400)
                    self.assertLess(limit, 4 * descriptors)
                print(f"{count} by {kind} on {hosts}: {output}", end="", flush=True)

    def test_a_few_leave_the_limit_alone(self):
        for output in self.start(1, "split", 8).check():
            self.assertIn("soft limit 1024, 400 selectable", output)

    def test_the_rank_that_runs_out_is_named_with_its_limit(self):
        # The limit decides which step is the first to find no descriptor.
        limits = [(0, 512), (9, 520)]
        for kind, (short, limit) in product(KINDS, limits) if SOAK else zip(KINDS, cycle(limits)):
            self.expect_named(1, kind, short, limit)
        for kind in KINDS if SOAK else KINDS[:1]:
            self.expect_named(4, kind, 15, 514)
        self.expect_named(1, "subgroup", 9, 520, env={"CONVOKE_TRANSPORTS": "shm"})
        self.expect_named(1, "split", 3, 4096 if SOAK else 1100)

    def test_a_rank_that_cannot_even_make_a_group_is_named(self):
        for kind in ("split", "subgroup"):
            self.expect_named(1, kind, 5, 1024, full=True)


if __name__ == "__main__":
    main()
