"""Jobs of one user that use one store at the same time stay apart, unless they mean to join."""

import situations
from harness import main
from members import BRIEFLY, TCP_STORE, MemberTest, place, slurm_task


class Neighbours(MemberTest):
    def assert_jobs_stay_apart(self, store, task_of, hosts=None):
        """Each job's rank 1 is there while only the other's rank 0 is."""

        def start(job, rank, **env):
            host = (hosts or [self.a, self.b])[rank]
            return self.start(host, {**task_of(job, rank), "CONVOKE_STORE": store, **env}, job)

        first = start(10, 0)
        second = start(200, 1)
        self.assert_refused(start(3000, 1, **BRIEFLY), "TIMEOUT")
        second_leader = start(200, 0)
        self.assert_sum([first, start(10, 1)], 20)
        self.assert_sum([second_leader, second], 400)

    def test_two_slurm_jobs_on_one_port(self):
        self.assert_jobs_stay_apart(TCP_STORE, slurm_task)

    def test_two_slurm_jobs_in_one_folder(self):
        self.assert_jobs_stay_apart(self.folder / "store", slurm_task)

    def test_two_slurm_jobs_in_one_redis(self):
        situations.start_redis(self.c)
        self.assert_jobs_stay_apart("redis://node-2", slurm_task)

    def test_two_named_jobs_on_one_socket(self):
        def task_of(job, rank):
            return place(rank) | {"CONVOKE_JOB": f"experiment {job}"}

        self.assert_jobs_stay_apart("local://shared", task_of, [self.a, self.a])


class OnPurpose(MemberTest):
    def test_the_user_numbers_the_ranks_of_two_slurm_jobs(self):
        ranks = [
            self.start(host, slurm_task(job, task) | place(2 * job + task, 4))
            for job, host in enumerate([self.a, self.b])
            for task in (0, 1)
        ]
        self.assert_sum(ranks, 4)

    def test_one_name_joins_what_two_launchers_number(self):
        env = {"CONVOKE_JOB": "both", "CONVOKE_STORE": TCP_STORE}
        hosts = enumerate([self.a, self.b])
        self.assert_sum([self.start(host, slurm_task(job, job) | env) for job, host in hosts], 2)

    def test_a_newcomer_comes_from_another_job(self):
        for name in {}, {"CONVOKE_JOB": "elastic"}:
            with self.subTest(name=name):
                env = {"CONVOKE_STORE": TCP_STORE, **name}
                old = [
                    self.start(host, slurm_task(7, rank) | env, 1, "grow")
                    for rank, host in enumerate([self.a, self.b])
                ]
                old[0].expect("growing")
                newcomer = self.start(self.c, slurm_task(8, 0, 1) | place(2, 3) | name)
                self.assert_sum([*old, newcomer], 3)


if __name__ == "__main__":
    main()
