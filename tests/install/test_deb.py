"""Makes the Debian package and reads it. scripts/soak.sh installs it."""

import re
import unittest
from pathlib import Path

import support
from support import BUILD, CMAKE, SOURCE, VERSION, run


class Deb(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        work = support.scratch(cls)
        run(Path(CMAKE).with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", work)
        (cls.package,) = work.glob(f"convoke_{VERSION}_*.deb")
        cls.root = work / "root"
        run("dpkg-deb", "--raw-extract", cls.package, cls.root)

    def packages_in(self, field):
        return set(
            re.findall(r"(?:^|[,|] )(\S[^\s,]*)", run("dpkg-deb", "-f", self.package, field))
        )

    def test_it_holds_the_installed_files_under_usr(self):
        self.assertCountEqual([path.name for path in self.root.iterdir()], ["DEBIAN", "usr"])
        self.assertEqual(support.files_in(self.root / "usr"), support.installed_files())
        self.assertTrue((self.root / "usr/lib/cmake/Convoke/ConvokeConfig.cmake").exists())
        licence = self.root / "usr/share/doc/convoke/copyright"
        self.assertEqual(licence.read_text(), (SOURCE / "LICENSE").read_text())

    def test_it_depends_on_what_every_job_loads(self):
        needed = {"libc6", "libgcc-s1", "libstdc++6", "libhwloc15", "libssl3"}
        self.assertEqual(self.packages_in("Depends"), needed)

    def test_it_suggests_what_some_jobs_load(self):
        self.assertLessEqual({"libibverbs1", "libfabric1"}, self.packages_in("Suggests"))

    def test_it_refreshes_the_loaders_cache(self):
        self.assertIn("ldconfig", (self.root / "DEBIAN/postinst").read_text())


if __name__ == "__main__":
    unittest.main()
