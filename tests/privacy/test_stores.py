"""What a file store and Redis hold, during a meeting and after it."""

import contextlib
import os

import situations
from harness import main, program
from members import BRIEFLY, STRANGERS_VALUE, MemberTest, place

SECRET = {"CONVOKE_SECRET": "open-sesame"}


class Stores(MemberTest):
    def setUp(self):
        super().setUp()
        self.store = self.folder / "new" / "store"

    def files(self):
        """Each file's mode and content. Ranks may rename a draft before it is opened."""
        found = {}
        for path in self.store.rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
                found[path] = os.fstat(file.fileno()).st_mode & 0o777, file.read()
        return found

    def rank(self, host, rank, env=None):
        command = ["sh", "-c", 'umask 0; exec "$0" 1', program("member")]
        return host.start(command, place(rank, 3, self.store) | (env or {}))

    def start_all_but_the_last(self, env=None):
        ranks = [self.rank(self.a, 0, env), self.rank(self.b, 1, env)]
        self.await_that(lambda: sum("draft" not in file.name for file in self.files()) >= 2)
        return ranks

    def test_files_are_private_whatever_the_umask_and_none_stays(self):
        ranks = self.start_all_but_the_last(SECRET)
        for folder in self.store, self.store.parent:
            self.assertEqual(folder.stat().st_mode & 0o777, 0o700)
        files = self.files()
        self.assertGreaterEqual(len(files), 2)
        for file, (mode, content) in files.items():
            self.assertEqual(mode, 0o600)
            self.assertNotIn(b"open-sesame", file.name.encode() + content)
        self.assert_sum([*ranks, self.rank(self.b, 2, SECRET)], 3)
        self.assertEqual(self.files(), {})

    def test_no_key_stays_in_redis(self):
        situations.start_redis(self.c)
        hosts = enumerate([self.a, self.b, self.b])
        ranks = [self.start(host, place(rank, 3, "redis://node-2")) for rank, host in hosts]
        self.assert_sum(ranks, 3)
        self.assertEqual(self.c.shell("redis-cli dbsize"), "0\n")

    def test_a_chosen_secret_keeps_out_whoever_else_the_store_lets_in(self):
        ranks = self.start_all_but_the_last(SECRET)
        for guess in "", "guess":
            env = place(2, 3, self.store) | BRIEFLY | {"CONVOKE_SECRET": guess}
            self.assert_refused(self.start(self.c, env, STRANGERS_VALUE), "CONVOKE_SECRET")
        self.assert_sum([*ranks, self.rank(self.b, 2, SECRET)], 3)

    def test_a_copy_of_the_store_lets_nobody_into_the_running_job(self):
        def held(host, rank):
            return self.start(host, place(rank, 3, self.store), 1, "hold")

        ranks = [held(self.a, 0), held(self.b, 1)]
        self.await_that(lambda: sum("draft" not in file.name for file in self.files()) >= 2)
        copy = self.files()
        ranks.append(held(self.b, 2))
        for rank in ranks:
            rank.expect("sum")
        for file, (_, content) in copy.items():
            file.write_bytes(content)
        self.assert_refused(self.start(self.c, place(2, 3, self.store) | BRIEFLY), "TIMEOUT")
        for rank in ranks:
            rank.tell("")
        self.assert_sum(ranks, 3)


if __name__ == "__main__":
    main()
