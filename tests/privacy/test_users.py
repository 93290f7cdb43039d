"""Ada's job, and what Eve can do on the same hosts. They are real users."""

import os

from harness import main
from members import ADA, BRIEFLY, EVE, STRANGERS_VALUE, TCP_STORE, UsersTest, place

SOCKET = "local://job"
OWN_STORES = SOCKET, TCP_STORE, "tcp://127.0.0.1:29500"


class Users(UsersTest):
    def open_folder(self):
        """As /tmp is."""
        (folder := self.folder / "open").mkdir()
        folder.chmod(0o1777)
        return folder

    def test_another_user_that_arrives_first_is_refused(self):
        for store in OWN_STORES:
            with self.subTest(store):
                first = self.ada(self.a, place(0, store=store))
                self.assert_refused(self.eve(self.a, place(1, store=store)), "MISMATCH")
                self.assert_sum([first, self.ada(self.a, place(1, store=store))], 2)

    def test_a_rank_does_not_join_another_user_that_serves_its_store(self):
        for store in OWN_STORES:
            with self.subTest(store):
                squatter = self.eve(self.a, place(0, store=store))
                self.assert_refused(self.ada(self.a, place(1, store=store)), "MISMATCH")
                squatter.close()

    def test_another_user_gets_in_with_the_secret_or_without_authentication(self):
        for env in {"CONVOKE_SECRET": "shared"}, {"CONVOKE_AUTHENTICATION": "off"}:
            for store in OWN_STORES:
                with self.subTest(store, env=env):
                    first = self.ada(self.a, place(0, store=store) | env)
                    second = self.eve(self.a, place(1, store=store) | env)
                    self.assert_sum([first, second], 1 + STRANGERS_VALUE)

    def test_a_file_store_is_private_even_in_a_folder_that_all_may_write_to(self):
        store = self.open_folder()
        first = self.ada(self.a, place(0, store=store))
        self.await_that(lambda: os.listdir(store))
        self.assert_refused(self.eve(self.b, place(1, store=store) | BRIEFLY))
        self.assert_sum([first, self.ada(self.b, place(1, store=store))], 2)

    def test_another_users_job_does_not_block_a_folder(self):
        store = self.open_folder()
        named = {"CONVOKE_JOB": "Eve's"}
        theirs = self.eve(self.a, place(0, store=store) | named)
        self.await_that(lambda: os.listdir(store))
        hosts = enumerate([self.a, self.b])
        self.assert_sum([self.ada(host, place(rank, store=store)) for rank, host in hosts], 2)
        self.assert_sum(
            [theirs, self.eve(self.b, place(1, store=store) | named)], 2 * STRANGERS_VALUE
        )

    def test_a_secret_file_that_another_user_planted_is_not_used(self):
        home = {"HOME": self.open_folder()}
        plant = "umask 0; cd; mkdir -p .config/convoke; echo known > .config/convoke/secret"
        self.start_as(EVE, self.a, ["sh", "-ec", plant], home).check()
        first = self.ada(self.a, place(0) | home)
        self.assert_refused(self.eve(self.b, place(1) | {"CONVOKE_SECRET": "known"}))
        first.expect("belongs to another user")

    def test_root_makes_nothing_in_the_home_that_sudo_left_it(self):
        env = {"HOME": self.home(ADA), "XDG_CONFIG_HOME": ""}
        self.assert_sum([self.start(self.a, place(rank) | env) for rank in (0, 1)], 2)
        self.assertEqual(os.listdir(self.home(ADA)), [])

    def test_a_read_only_home_is_named(self):
        self.home(ADA).chmod(0o555)
        self.ada(self.a, place(0))
        self.assert_refused(self.ada(self.b, place(1)), self.home(ADA), "Permission denied")

    def test_a_secret_as_kubernetes_mounts_it_but_not_an_open_file_of_ones_own(self):
        (data := self.folder / "..data").write_text("from a Secret")
        data.chmod(0o644)
        (link := self.folder / "secret").symlink_to(data.name)
        env = {"CONVOKE_SECRET_FILE": link}
        self.assert_sum([self.ada(self.a, place(0) | env), self.ada(self.b, place(1) | env)], 2)
        os.chown(data, ADA, ADA)
        self.assert_refused(self.ada(self.a, place(0) | env), link, "chmod 600")


if __name__ == "__main__":
    main(several_users=True)
