"""Installs the build, moves the prefix, and uses it as another project would."""

import re
import unittest

import support
from support import CC, CMAKE, CXX, HERE, VERSION, run

C_PROGRAM = sorted((HERE.parent / "abi").glob("collectives*.c"))
STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
SYSTEM_LIBRARIES = r"ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)"


def needed_by(binary):
    return re.findall(r"\(NEEDED\).*\[(.*?)\.so", run("readelf", "-d", binary, LC_ALL="C"))


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = support.scratch(cls)
        cls.prefix = support.install_and_move(cls.work)
        cls.lib = cls.prefix / "lib"
        cls.library = cls.lib / "libconvoke.so.1"
        cls.header = (cls.prefix / "include/convoke.h").read_text()

    def pkg_config(self, *options):
        return support.pkg_config(self.prefix, *options)

    def check_job(self, program, **variables):
        job = [self.prefix / "bin/convoke", "run", "-n", "3", "--", program, "quick"]
        self.assertEqual(run(*job, **variables).count("passed"), 3)

    def test_the_prefix_holds_these_files_and_no_others(self):
        self.assertEqual(support.files_in(self.prefix), support.installed_files())

    def test_the_package_files_hold_no_absolute_path(self):
        files = [*self.lib.glob("cmake/Convoke/*"), *self.lib.glob("pkgconfig/*")]
        self.assertGreater(len(files), 4)
        for file in files:
            code = re.sub(r"#.*", "", file.read_text())
            self.assertEqual(re.findall(r"""(?:[\s";:=]|-[LI])(/\w[^\s";]*)""", code), [], file)

    def test_the_library_exports_the_headers_functions_and_nothing_else(self):
        declared = re.findall(r"^CONVOKE_API [^(]*\b(convoke_\w+)\(", self.header, re.MULTILINE)
        symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", self.library).split()
        self.assertCountEqual(
            [symbol for symbol in symbols if symbol != "CONVOKE_1"],
            [f"{name}@@CONVOKE_1" for name in declared],
        )

    def test_the_library_needs_little_at_load_time(self):
        needed = {n for n in needed_by(self.library) if not re.fullmatch(SYSTEM_LIBRARIES, n)}
        self.assertEqual(needed, {"libhwloc", "libssl", "libcrypto"})
        self.assertIn("libc", needed_by(self.library))
        for binary in (self.library, self.prefix / "bin/convoke"):
            self.assertNotRegex(run("ldd", binary), r"lib(mpi|ibverbs|fabric|cuda|nccl)")

    def test_the_nccl_drop_in_finds_the_library_beside_it(self):
        loaded = run("ldd", self.lib / "convoke/nccl/libnccl.so.2")
        found = re.search(r"libconvoke\.so\.1 => (/\S+)", loaded)
        self.assertTrue(found and self.library.samefile(found[1]), loaded)

    def test_the_command_preloads_the_nccl_drop_in(self):
        job = [self.prefix / "bin/convoke", "run", "-n1", "--replace-nccl", "--"]
        drop_in = self.lib.resolve() / "convoke/nccl/libnccl.so.2"
        self.assertIn(str(drop_in), run(*job, "cat", "/proc/self/maps"))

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
        self.assertIn("libconvoke", needed_by(program))
        self.check_job(program, LD_LIBRARY_PATH=str(self.lib))

        # Only some compilers pass --as-needed by default.
        flags = self.pkg_config("--cflags", "--libs", "--static")
        run(CC, *STRICT_C, *C_PROGRAM, "-Wl,--no-as-needed", *flags, "-o", program)
        self.assertNotIn("libconvoke", needed_by(program))
        self.check_job(program)

    def test_the_cpp_header_stands_alone(self):
        strict = ["-std=c++20", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
        source = "#include <convoke.hpp>\n"
        run(CXX, *strict, *self.pkg_config("--cflags"), "-xc++", "-", stdin_text=source)

    def test_the_cpp_header_wraps_every_function(self):
        declared = re.findall(r"^CONVOKE_API [^(]*\b(convoke_\w+)\(", self.header, re.MULTILINE)
        wrapper = "".join(part.read_text() for part in self.prefix.glob("include/**/*.hpp"))
        wrapped = re.findall(r"convoke_\w+", wrapper)
        # These have no handle to manage and no status to turn into an exception.
        plain = {"convoke_version", "convoke_status_name"}
        self.assertEqual(set(declared) - set(wrapped), plain | {"convoke_comm_last_error"})


if __name__ == "__main__":
    unittest.main()
