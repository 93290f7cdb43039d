"""Draws the charts of docs/performance.md from that page's own tables: python3 tools/charts.py"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH, LEFT, RIGHT, TOP = 860, 350, 84, 84
COLOURS = {"Convoke": "#0b57d0", "Gloo": "#7b4fb5", "Open MPI": "#e69f00"}


def first_table(page: str, heading: str) -> list[dict[str, str]]:
    """The rows of the first table under a heading, by the names of its columns."""
    section = page.split(f"\n## {heading}\n")[1]
    lines = re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]


def number(cell: str) -> float:
    return float(re.sub(r"[^\d.]", "", cell))


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(words, quote=False)}</text>'


def bar(end: float, y: float, height: int, colour: str) -> str:
    return f'<path d="M{LEFT} {y:.0f}H{end:.1f}" stroke="{colour}" stroke-width="{height}"/>'


def place(value: float, largest: float) -> float:
    return LEFT + value / largest * (WIDTH - LEFT - RIGHT)


def chart(title: str, note: str, ticks: dict[float, str], bottom: int, shapes: list[str]) -> str:
    """Puts shapes on a scale from 0 to the last tick, with a dark line at 1."""
    grid = []
    for value, words in ticks.items():
        x, colour = place(value, max(ticks)), "#222" if value == 1 else "#e3e3e3"
        grid.append(f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{colour}"/>')
        grid.append(label(x, bottom + 14, words, 'text-anchor="middle"'))
    height = bottom + 32
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        label(16, 22, title, 'font-size="16" font-weight="bold"'),
        label(16, 44, note),
        *grid,
        *shapes,
        "</svg>\n",
    ]
    return "\n".join(lines)


def one_host(page: str) -> str:
    rows, step, largest = first_table(page, "One host"), 28, 7
    shapes = [label(WIDTH - 16, TOP - 10, "Mean", 'text-anchor="end"')]
    for index, row in enumerate(rows):
        y = TOP + (index + 0.5) * step
        case, *sizes, mean = row.values()
        shapes.append(label(LEFT - 10, y, case, 'text-anchor="end"'))
        shapes.append(bar(place(number(mean), largest), y, 16, "#9dbcf0"))
        shapes += [
            f'<circle cx="{place(number(cell), largest):.1f}" cy="{y:.0f}" r="3" '
            f'fill="{COLOURS["Convoke"]}"/>'
            for cell in sizes
            if cell
        ]
        shapes.append(label(WIDTH - 16, y, mean, 'text-anchor="end" font-weight="bold"'))
    return chart(
        "One host: Convoke's speed-up over the fastest of Open MPI, UCC, MPICH and Gloo",
        "A dot is one message size, and a bar is their mean. Left of 1\u00d7, Convoke is slower.",
        {tick: f"{tick}\u00d7" for tick in range(largest + 1)},
        TOP + len(rows) * step,
        shapes,
    )


def networks(page: str) -> str:
    rows, step, largest = first_table(page, "Real networks"), 46, 1.25
    shapes = []
    for index, (name, colour) in enumerate(COLOURS.items()):
        x = LEFT + index * 100
        shapes.append(f'<rect x="{x}" y="{TOP - 22}" width="12" height="12" fill="{colour}"/>')
        shapes.append(label(x + 18, TOP - 16, name))
    for index, row in enumerate(rows):
        middle = TOP + (index + 0.5) * step
        shapes.append(label(LEFT - 10, middle, row["Network"], 'text-anchor="end"'))
        for y, name in zip((middle - 12, middle, middle + 12), COLOURS, strict=True):
            share = number(row["Plain TCP"]) / number(row[name])
            words = f"{'under ' if row[name].startswith('over') else ''}{share:.0%}"
            shapes.append(bar(place(share, largest), y, 11, COLOURS[name]))
            shapes.append(label(WIDTH - 16, y, words, 'font-size="11" text-anchor="end"'))
    return chart(
        "Emulated networks: the speed of a large allreduce",
        "100% is plain TCP moving the same bytes. Only Convoke encrypts.",
        {tick / 4: f"{tick / 4:.0%}" for tick in range(6)},
        TOP + len(rows) * step,
        shapes,
    )


def charts() -> dict[Path, str]:
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    return {DOCS / "one-host.svg": one_host(page), DOCS / "networks.svg": networks(page)}


if __name__ == "__main__":
    for path, picture in charts().items():
        path.write_text(picture, encoding="utf-8")
