"""The manual's links lead somewhere, its charts are current, and it lists the source's layers."""

import re
import runpy
import unittest

from manual import PAGES, ROOT

LIB = ROOT / "lib"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def sources(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".h", ".hpp", ".cpp", ".cu")]


def included_from_lib(path):
    """The files of lib/ that it includes."""
    names = re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
    found = (path.parent / name if (path.parent / name).exists() else LIB / name for name in names)
    return [file for file in found if file.exists() and file.is_relative_to(LIB)]


def layer_of(path):
    parts = path.relative_to(LIB).parts
    return f"lib/{parts[0]}/"


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_a_heading(self):
        for page in PAGES:
            for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
                with self.subTest(page=page.name, link=link):
                    name, _, anchor = link.partition("#")
                    target = page.parent / name if name else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_lists_every_page(self):
        readme = (ROOT / "README.md").read_text()
        self.assertEqual([p.name for p in ROOT.glob("docs/*.md") if p.name not in readme], [])


class Charts(unittest.TestCase):
    def test_they_show_the_figures_of_the_performance_page(self):
        for path, picture in runpy.run_path(str(ROOT / "tools/charts.py"))["charts"]().items():
            self.assertEqual(path.read_text(encoding="utf-8"), picture, "run tools/charts.py")


class Layers(unittest.TestCase):
    table = re.findall(
        r"^\| `(lib/.*?)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )

    def test_the_architecture_page_lists_every_folder(self):
        self.assertCountEqual(self.table, {layer_of(path) for path in sources(LIB)})

    def test_includes_point_down_its_table(self):
        for path in sources(LIB):
            allowed = self.table[self.table.index(layer_of(path)) :]
            if layer_of(path) == "lib/algorithms/":
                allowed.remove("lib/transports/")
            for included in included_from_lib(path):
                self.assertIn(layer_of(included), allowed, f"{path} includes {included}")

    def test_the_other_bindings_use_only_the_c_abi(self):
        paths = [*sources(ROOT / "bindings/python"), *sources(ROOT / "bindings/nccl")]
        self.assertTrue(paths)
        self.assertEqual([path for path in paths if included_from_lib(path)], [])


if __name__ == "__main__":
    unittest.main()
