"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def code_blocks(*languages):
    pattern = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    found = [
        (page.name, code)
        for page in PAGES
        for code in re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)
    ]
    assert found
    return found
