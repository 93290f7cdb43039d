"""Start-up as a user sees it: `convoke run`, local jobs, and what a failure says.

It also holds the sample of situations and cycles that runs under the sanitizers.
"""

import situations
from harness import ClusterTest, Job, main, program
from harness.process import TIME_LIMIT, wait_until
from reports import convoke_run, read_hellos, run_cycles


class Starting(ClusterTest):
    def test_convoke_run_on_each_of_two_hosts(self):
        hosts = self.cluster.add_hosts(2)
        job = convoke_run(hosts, 4, "tcp://node-0:29500", [program("hello")])
        self.assertTrue(all(hello.outside_listeners for hello in read_hellos(job.check(), 8)))

    def test_kubernetes_pods_wait_for_the_first_ones_name(self):
        first, second = self.cluster.add_hosts(2)
        env = {"CONVOKE_SIZE": 2, "CONVOKE_STORE": "tcp://train-0.train:29500"}
        job = Job(
            pod.start([program("hello")], {**env, "JOB_COMPLETION_INDEX": index})
            for index, pod in enumerate([first, second])
        )
        self.assertTrue(wait_until(lambda: listeners(first), TIME_LIMIT))
        second.set_names(f"{first.ipv4} train-0.train")
        read_hellos(job.check(), 2)

    def test_the_secret_is_in_no_log(self):
        a, b = self.cluster.add_hosts(2)
        env = {"CONVOKE_SECRET": "open-sesame", "CONVOKE_LOG": "debug"}
        for output in self.cluster.launch([program("hello")], [a, a, b], env).check():
            self.assertIn("store requests", output)
            self.assertNotIn("open-sesame", output)

    def test_dialling_back_through_nat(self):
        situations.run_every_collective(self.cluster, situations.nat_hides_rank_0(self.cluster))

    def test_racing_past_dead_addresses(self):
        plan = situations.first_network_drops_everything(self.cluster)
        situations.run_every_collective(self.cluster, plan)

    def test_a_few_cycles(self):
        for rank in run_cycles(self.cluster, 20):
            self.assertEqual(rank.after.descriptors, rank.before.descriptors)


def listeners(host):
    """The addresses on which anything listens for TCP."""
    return [line.split()[3].rpartition(":")[0] for line in host.shell("ss -Hltn").splitlines()]


class LocalJobs(ClusterTest):
    def setUp(self):
        super().setUp()
        [self.host] = self.cluster.add_hosts(1, ipv6=True)

    def outside_listeners(self, job):
        return sum(hello.outside_listeners for hello in read_hellos(job.check(), 2))

    def launch(self, store):
        return self.cluster.launch([program("hello")], [self.host] * 2, {"CONVOKE_STORE": store})

    def test_convoke_run_is_local_on_every_store(self):
        situations.start_redis(self.host)
        for store in "", f"file://{self.cluster.folder}", "redis://node-0", "tcp://node-0:29500":
            with self.subTest(store=store):
                job = convoke_run([self.host], 2, store, [program("hello")])
                self.assertEqual(self.outside_listeners(job), 0)

    def test_the_store_of_a_local_job_is_local_too(self):
        without_rank_1 = ["sh", "-c", '[ "$CONVOKE_RANK" = 1 ] || exec "$0"', program("hello")]
        convoke_run([self.host], 2, "tcp://node-0:29500", without_rank_1)
        self.assertTrue(wait_until(lambda: len(listeners(self.host)) > 1, TIME_LIMIT))
        self.assertLessEqual(set(listeners(self.host)), {"127.0.0.1", "[::1]"})

    def test_a_loopback_address_is_local_but_its_name_is_not(self):
        self.assertEqual(self.outside_listeners(self.launch("tcp://127.0.0.1:29500")), 0)
        self.assertEqual(self.outside_listeners(self.launch("tcp://[::1]:29500")), 0)
        self.assertGreater(self.outside_listeners(self.launch("tcp://localhost:29500")), 0)


class Failing(ClusterTest):
    def assert_fails_with(self, process, *parts):
        self.assertEqual(process.wait(), 1, process.report())
        for part in parts:
            self.assertIn(part, process.output)

    def test_a_host_whose_launcher_never_ran(self):
        [a] = self.cluster.add_hosts(1)
        options = ["-n", "1", "--hosts", "3", "--host-index", "0", "--store", "tcp://node-0:29500"]
        command = [program("convoke_tool"), "run", *options, "--", program("hello")]
        launcher = a.start(command, {"CONVOKE_TIMEOUT": "200ms"})
        self.assert_fails_with(launcher, "rank 1, rank 2 never arrived", "tcp://node-0:29500")

    def test_a_store_behind_a_firewall(self):
        a, b = self.cluster.add_hosts(2, ipv6=True)
        situations.close_inbound(a)
        env = {**situations.store_by_name(a), "CONVOKE_TIMEOUT": "2s"}
        guest = self.cluster.start_rank([program("hello")], [a, b], 1, env)
        tried = f"{a.ipv4}:29500 (no answer)", f"[{a.ipv6}]:29500 (no answer)"
        self.assert_fails_with(guest, "rank 0 never arrived", *tried, "CONVOKE_STORE")

    def test_two_hosts_that_both_accept_nothing(self):
        a, b = self.cluster.add_hosts(2)
        for host in a, b:
            situations.close_inbound(host)
        env = {**situations.file_store(self.cluster), "CONVOKE_PEER_TIMEOUT": "1s"}
        job = self.cluster.launch([program("hello")], [a, b], env)
        for rank in job:
            cures = "CONVOKE_PORTS", "CONVOKE_ADVERTISE"
            self.assert_fails_with(rank, "rank 0", "rank 1", b.ipv4, *cures)

    def test_more_ranks_than_ports(self):
        a, b = self.cluster.add_hosts(2)
        job = self.cluster.launch([program("hello")], [a, b, b], {"CONVOKE_PORTS": 50000})
        self.assertTrue(wait_until(lambda: any(rank.status for rank in job), TIME_LIMIT))
        [loser] = [rank for rank in job if rank.status]
        self.assert_fails_with(loser, "every port of CONVOKE_PORTS=50000-50000 is in use")


if __name__ == "__main__":
    main()
