"""Convoke's TCP store admits only holders of the secret, and ranks must share their settings."""

from harness import main
from members import STRANGERS_VALUE, MemberTest, place

CURES = "same CONVOKE_SECRET", "CONVOKE_AUTHENTICATION=off"


class Strangers(MemberTest):
    def setUp(self):
        super().setUp()
        self.c.config = self.folder / "strangers-config"

    def test_one_that_arrives_first_is_refused_and_the_job_ends_right(self):
        first = self.start(self.a, place(0))
        for name, env in {
            "its own secret file": {},
            "a guess": {"CONVOKE_SECRET": "guess"},
            "no secret": {"XDG_CONFIG_HOME": "/dev/null"},
            "no authentication": {"CONVOKE_AUTHENTICATION": "off"},
            "another size": {"CONVOKE_SIZE": 3},
        }.items():
            with self.subTest(name):
                stranger = self.start(self.c, place(1) | env, STRANGERS_VALUE)
                self.assert_refused(stranger, "MISMATCH")
        self.assert_sum([first, self.start(self.b, place(1))], 2)
        self.assertIn(self.c.ipv4, first.output)

    def test_a_rank_does_not_trust_a_stranger_that_serves_its_store(self):
        store = {"CONVOKE_STORE": "tcp://node-2:29500"}
        self.start(self.c, place(0) | store, STRANGERS_VALUE)
        self.assert_refused(self.start(self.b, place(1) | store), "MISMATCH")

    def test_differing_files_end_the_wait_and_the_first_cure_works(self):
        patient = {"CONVOKE_TIMEOUT": "none"}
        first = self.start(self.a, place(0) | patient)
        ours, theirs = (host.config / "convoke/secret" for host in (self.a, self.c))
        refused = self.start(self.c, place(1) | patient)
        self.assert_refused(refused, "MISMATCH", theirs, "copy", *CURES)
        self.assertNotIn(theirs.read_text().strip(), refused.output)
        theirs.write_text(ours.read_text())
        self.assert_sum([first, self.start(self.c, place(1))], 2)

    def test_the_other_cures_work_and_make_no_file(self):
        for cure in {"CONVOKE_SECRET": "shared"}, {"CONVOKE_AUTHENTICATION": "off"}:
            ranks = [self.start(self.a, place(0) | cure), self.start(self.c, place(1) | cure)]
            self.assert_sum(ranks, 2)
        self.assertFalse(self.a.config.exists() or self.c.config.exists())

    def test_a_file_saved_on_windows_is_the_same_secret_as_the_variable(self):
        (file := self.folder / "secret.txt").write_bytes(b"\xef\xbb\xbfopen sesame\r\n")
        typed = self.start(self.a, place(0) | {"CONVOKE_SECRET": "open sesame"})
        self.assert_sum([typed, self.start(self.c, place(1) | {"CONVOKE_SECRET_FILE": file})], 2)

    def test_ranks_with_a_shared_home_make_one_private_file_at_first_use(self):
        hosts = [self.a, self.b] * 4
        self.assert_sum([self.start(host, place(rank, 8)) for rank, host in enumerate(hosts)], 8)
        (file,) = (self.a.config / "convoke").iterdir()
        self.assertEqual((file.name, file.stat().st_mode & 0o777), ("secret", 0o600))

    def test_without_a_secret_only_ranks_on_one_host_meet(self):
        homeless = {"XDG_CONFIG_HOME": "/dev/null"}
        self.assert_sum([self.start(self.a, place(rank) | homeless) for rank in (0, 1)], 2)
        self.start(self.a, place(0) | homeless)
        refused = self.start(self.b, place(1) | homeless)
        self.assert_refused(refused, "has no secret", "/dev/null/convoke", *CURES)


class SharedSettings(MemberTest):
    def test_a_difference_is_named(self):
        for index, (name, value) in enumerate(
            [
                ("CONVOKE_ENCRYPTION", "off"),
                ("CONVOKE_ENCRYPTION", "always"),
                ("CONVOKE_AUTHENTICATION", "off"),
            ]
        ):
            for store in f"tcp://node-0:{29500 + index}", self.folder / f"store-{index}":
                with self.subTest(name, value=value, store=store):
                    usual = self.start(self.a, place(0, store=store))
                    odd = self.start(self.b, place(1, store=store) | {name: value})
                    self.assert_refused(odd, "MISMATCH", name)
                    usual.expect(name)


if __name__ == "__main__":
    main()
