"""Installs the build, moves the prefix, and uses it as another project would."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
VERSION, CMAKE, CC, CXX = (os.environ[name] for name in ("VERSION", "CMAKE", "CC", "CXX"))
C_PROGRAM = sorted((HERE.parent / "abi").glob("collectives*.c"))
STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
SYSTEM_LIBRARIES = r"ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)"


def run(*command, stdin_text="", **variables):
    result = subprocess.run(
        command, env=os.environ | variables, input=stdin_text, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def needed_by(binary):
    return re.findall(r"\(NEEDED\).*\[(.*?)\.so", run("readelf", "-d", binary, LC_ALL="C"))


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.work = Path(folder.name)
        run(CMAKE, "--install", os.environ["BUILD"], "--prefix", cls.work / "first")
        cls.prefix = (cls.work / "first").rename(cls.work / "moved")
        cls.lib = cls.prefix / "lib"
        cls.library = cls.lib / "libconvoke.so.1"
        cls.header = (cls.prefix / "include/convoke.h").read_text()

    def pkg_config(self, *options):
        path = str(self.lib / "pkgconfig")
        return run("pkg-config", *options, "convoke", PKG_CONFIG_PATH=path).split()

    def check_job(self, program, **variables):
        job = [self.prefix / "bin/convoke", "run", "-n", "3", "--", program, "quick"]
        self.assertEqual(run(*job, **variables).count("passed"), 3)

    def test_the_prefix_holds_these_files_and_no_others(self):
        files = {str(p.relative_to(self.prefix)) for p in self.prefix.rglob("*") if p.is_file()}
        self.assertCountEqual(
            [name for name in files if not name.startswith("lib/cmake/Convoke/")],
            [
                "bin/convoke",
                "include/convoke.h",
                "include/convoke.hpp",
                "lib/libconvoke.a",
                "lib/libconvoke.so",
                "lib/libconvoke.so.1",
                f"lib/libconvoke.so.{VERSION}",
                "lib/pkgconfig/convoke.pc",
                "share/doc/convoke/copyright",
            ],
        )

    def test_the_library_exports_the_headers_functions_and_nothing_else(self):
        declared = re.findall(r"^CONVOKE_API [^(]*\b(convoke_\w+)\(", self.header, re.MULTILINE)
        symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", self.library).split()
        self.assertCountEqual(
            [symbol for symbol in symbols if symbol != "CONVOKE_1"],
            [f"{name}@@CONVOKE_1" for name in declared],
        )

    def test_the_library_needs_little_at_load_time(self):
        needed = {n for n in needed_by(self.library) if not re.fullmatch(SYSTEM_LIBRARIES, n)}
        self.assertEqual(needed, {"libhwloc"})
        self.assertIn("libc", needed_by(self.library))

    def test_every_version_is_cmakes(self):
        parts = re.findall(r"#define CONVOKE_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", self.header)
        self.assertEqual(".".join(parts), VERSION)
        self.assertEqual(self.pkg_config("--modversion"), [VERSION])
        self.assertEqual(run(self.prefix / "bin/convoke", "--version"), f"convoke {VERSION}\n")

    def test_a_c_program_builds_through_cmake(self):
        build = self.work / "consumer"
        run(CMAKE, "-S", HERE / "consumer", "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run(CMAKE, "--build", build)
        self.assertIn("libconvoke", needed_by(build / "with_convoke"))
        self.assertNotIn("libconvoke", needed_by(build / "with_convoke_static"))
        self.check_job(build / "with_convoke")
        self.check_job(build / "with_convoke_static")

    def test_a_c_program_builds_through_pkg_config(self):
        program = self.work / "through_pkg_config"
        run(CC, *STRICT_C, *C_PROGRAM, *self.pkg_config("--cflags", "--libs"), "-o", program)
        self.check_job(program, LD_LIBRARY_PATH=str(self.lib))

        flags = self.pkg_config("--cflags", "--libs", "--static")
        flags[flags.index("-lconvoke")] = "-l:libconvoke.a"
        run(CC, *STRICT_C, *C_PROGRAM, *flags, "-o", program)
        self.check_job(program)

    def test_the_cpp_header_stands_alone(self):
        strict = ["-std=c++20", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
        source = "#include <convoke.hpp>\n"
        run(CXX, *strict, *self.pkg_config("--cflags"), "-xc++", "-", stdin_text=source)

    def test_the_cpp_header_wraps_every_function(self):
        declared = re.findall(r"^CONVOKE_API [^(]*\b(convoke_\w+)\(", self.header, re.MULTILINE)
        wrapped = re.findall(r"convoke_\w+", (self.prefix / "include/convoke.hpp").read_text())
        # These have no handle to manage and no status to turn into an exception.
        plain = {"convoke_version", "convoke_status_name"}
        self.assertEqual(set(declared) - set(wrapped), plain | {"convoke_comm_last_error"})


if __name__ == "__main__":
    unittest.main()
