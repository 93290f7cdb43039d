"""Ten times the tagged messages take about ten times the instructions, which callgrind counts."""

import re
import subprocess
import tempfile

from harness import ClusterTest, main, program


def instructions(count, words):
    with tempfile.NamedTemporaryFile("r") as profile:
        options = ["--toggle-collect=measured", f"--callgrind-out-file={profile.name}"]
        command = ["valgrind", "-q", "--tool=callgrind", *options, program("many_messages")]
        subprocess.run([*command, str(count), words], check=True, timeout=600)
        return int(re.search(r"^totals: (\d+)", profile.read(), re.MULTILINE)[1])


class ManyMessages(ClusterTest):
    def check(self, count, words, most):
        few, many = instructions(count, words), instructions(10 * count, words)
        print(f"{words}: {many / few:.1f} times the instructions")
        self.assertLess(many, most * few, words)

    def test_messages_to_oneself(self):
        for words in ("in order", "shuffled wild", "posted reversed wild"):
            self.check(3000, f"alone {words}", 11)

    def test_messages_from_several_peers(self):
        """The count includes the spins of waits, which vary. A search would give over 50."""
        for words in ("reversed", "posted shuffled wild"):
            self.check(2000, words, 30)


if __name__ == "__main__":
    main()
