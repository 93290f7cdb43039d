"""Every collective works in every situation, over the transports that the placement calls for."""

from harness import ClusterTest, main
from situations import SITUATIONS, run_every_collective


class Situations(ClusterTest):
    def check(self, situation):
        plan = situation(self.cluster)
        outcome = run_every_collective(self.cluster, plan)
        for rank, host in enumerate(plan.placement):
            neighbours = plan.placement.count(host) - 1
            self.assertEqual(outcome.shm_bytes[rank] > 0, neighbours > 0)
            self.assertEqual(outcome.tcp_bytes[rank] > 0, len(set(plan.placement)) > 1)
            # The kernel's count confirms that ranks of one host did not fall back on TCP.
            if neighbours > 0:
                self.assertLess(host.traffic("lo").sent, outcome.shm_bytes[rank])


for each in SITUATIONS:
    setattr(Situations, f"test_{each.__name__}", lambda self, each=each: self.check(each))

if __name__ == "__main__":
    main()
