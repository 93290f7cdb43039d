"""Ranks of release 1.0.0 and of this one refuse each other, and both learn why."""

import os
import sys
from pathlib import Path

from harness import main
from members import TCP_STORE, MemberTest, place

NEWER_VERSION = r"version (?!4\b)\d+"


class OldRelease(MemberTest):
    def start_old(self, host, rank, store):
        command = [
            sys.executable,
            "-B",
            str(Path(__file__).with_name("old_rank.py")),
            str(rank),
            store,
        ]
        return host.start(command, {"PYTHONPATH": os.environ["PYTHONPATH"]})

    def stores(self):
        """Each with the host of rank 1."""
        return (TCP_STORE, self.b), ("local://job", self.a), (f"file://{self.folder}/store", self.b)

    def test_a_new_rank_leaves_an_old_rank_0(self):
        for store, host in self.stores():
            with self.subTest(store):
                old = self.start_old(self.a, 0, store)
                new = self.start(host, place(1, store=store))
                self.assert_refused(new, "MISMATCH", "wire version", "same release")
                old.expect(NEWER_VERSION)

    def test_a_new_rank_0_refuses_an_old_rank_and_the_job_ends_right(self):
        for store, host in self.stores():
            with self.subTest(store):
                first = self.start(self.a, place(0, store=store))
                self.assertRegex(self.start_old(host, 1, store).check(), NEWER_VERSION)
                first.expect("wire version 4")
                self.assert_sum([first, self.start(host, place(1, store=store))], 2)


if __name__ == "__main__":
    main()
