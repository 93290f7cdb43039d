"""Runs the manual's C and cluster files, and those of its commands that need only one machine."""

import re
import subprocess
import tempfile
from pathlib import Path

from harness import ClusterTest, main, program
from manual import ROOT, code_blocks

# A snippet sums `in` into `out`, or leaves it alone.
AROUND_SNIPPET = """
#include <convoke.h>
#define cudaSetDevice(ordinal)
static float in[1] = {1}, out[1] = {UNTOUCHED};
static int snippet(convoke_comm* comm, size_t count, void* stream, void* gradients) {
  (void)comm, (void)count, (void)stream, (void)gradients, (void)in;
  {
SNIPPET
  }
  return 0;
}
int main(void) {
  convoke_comm* comm;
  return convoke_comm_create(NULL, &comm) || snippet(comm, 1, NULL, NULL) || out[0] != 2;
}
"""


class Examples(ClusterTest):
    def setUp(self):
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.host = self.cluster.add_host()
        for name in ("allreduce", "program", "train"):
            (self.folder / name).symlink_to(program("allreduce"))

    def run_line(self, line):
        tools = Path(program("convoke_tool")).parent
        return self.host.shell(f"cd {self.folder}; PATH={tools}:$PATH; {line}")

    def test_c_snippets(self):
        library = Path(program("convoke"))
        compiler = [
            "cc",
            "-std=c99",
            "-Wall",
            "-Werror",
            f"-I{ROOT}/bindings/c",
            "-xc",
            "-",
            "-xnone",
        ]
        for page, code in code_blocks("c"):
            with self.subTest(page=page):
                source = AROUND_SNIPPET.replace("UNTOUCHED", "0" if "in, out" in code else "2")
                subprocess.run(
                    [*compiler, library, f"-Wl,-rpath,{library.parent}"],
                    input=source.replace("SNIPPET", code).encode(),
                    cwd=self.folder,
                    check=True,
                )
                self.run_line("convoke run -n 2 -- ./a.out")

    def test_cluster_files(self):
        for page, code in code_blocks("jsonc?"):
            with self.subTest(page=page):
                (self.folder / "cluster.json").write_text(code)
                self.assertIn(
                    "allreduce", self.run_line("convoke plan --cluster-file cluster.json")
                )

    def test_commands_in_the_pages_and_in_the_help(self):
        (self.folder / "cluster.json").write_text(code_blocks("jsonc?")[0][1])
        texts = [code for _, code in code_blocks("sh")]
        for command in ("run", "bench", "topo", "probe", "plan", "info"):
            texts.append(self.run_line(f"convoke {command} --help").split("Examples:")[1])
        pattern = r"^ *(convoke (?:run -n \d+ -- \./|(?:bench|probe) -n|topo|plan|info)[^#|\n]*)"
        lines = set(re.findall(pattern, "\n".join(texts), re.MULTILINE))
        self.assertGreater(len(lines), 10)
        for line in sorted(lines):
            with self.subTest(line=line):
                self.assertTrue(
                    self.run_line(line + " --iterations 1" * ("bench" in line)) or "--svg" in line
                )


if __name__ == "__main__":
    main()
