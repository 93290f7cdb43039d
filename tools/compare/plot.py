"""Draws each race as a panel: every library's time at each size, as a multiple of Convoke's."""

import math
from html import escape

from .cases import describe_size
from .contestants import BARE, CONVOKE
from .race import Race

COLUMNS = 2
PANEL_WIDTH, PANEL_HEIGHT, HEADER = 460, 210, 64
LEFT, RIGHT, TOP, BOTTOM = 48, 34, 34, 30
RATIOS = (0.25, 0.5, 1, 2, 4, 8)  # a time beyond these is drawn on the edge, hollow
COLOURS = {
    CONVOKE: "#0b57d0",
    "ompi-ob1": "#e69f00",
    "ompi-ucx": "#d55e00",
    "ucc": "#cc79a7",
    "mpich": "#009e73",
    "gloo": "#7b4fb5",
    BARE: "#777777",
}


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def line(points: list[tuple[float, float]], name: str) -> str:
    style = {CONVOKE: 'stroke-width="3"', BARE: 'stroke-dasharray="4 3"'}.get(name, "")
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{COLOURS[name]}" {style}/>'


def height_of(ratio: float) -> float:
    share = math.log(ratio / RATIOS[0]) / math.log(RATIOS[-1] / RATIOS[0])
    return TOP + (1 - min(max(share, 0), 1)) * (PANEL_HEIGHT - TOP - BOTTOM)


def panel(race: Race) -> list[str]:
    step = (PANEL_WIDTH - LEFT - RIGHT) / max(len(race.sizes) - 1, 1)
    places = {size: LEFT + index * step for index, size in enumerate(race.sizes)}
    shapes = [label(LEFT, TOP - 12, race.case.title, 'font-weight="bold"')]
    for tick in RATIOS:
        y = height_of(tick)
        shapes.append(f'<path d="M{LEFT} {y:.1f}H{PANEL_WIDTH - RIGHT}" stroke="#e3e3e3"/>')
        shapes.append(label(LEFT - 8, y + 4, f"{tick:g}x", 'text-anchor="end"'))
    for size, x in places.items():
        shapes.append(label(x, PANEL_HEIGHT - 12, describe_size(size), 'text-anchor="middle"'))
    for name in reversed(COLOURS):
        ratios = race.speed_ups(name)
        if not ratios:
            continue
        shapes.append(line([(places[size], height_of(r)) for size, r in ratios.items()], name))
        for size, ratio in ratios.items():
            fill = COLOURS[name] if RATIOS[0] <= ratio <= RATIOS[-1] else "white"
            shapes.append(
                f'<circle cx="{places[size]:.1f}" cy="{height_of(ratio):.1f}" r="2.5" '
                f'fill="{fill}" stroke="{COLOURS[name]}"/>'
            )
    return shapes


def header() -> list[str]:
    title = "Time as a multiple of Convoke's: above 1x is slower. Hollow points are off the scale."
    shapes = [label(LEFT, 24, title, 'font-size="15"')]
    for index, name in enumerate(COLOURS):
        x = LEFT + index * 120
        shapes += [line([(x, 46), (x + 24, 46)], name), label(x + 30, 50, name)]
    return shapes


def draw(races: list[Race]) -> str:
    width = COLUMNS * PANEL_WIDTH
    height = HEADER + math.ceil(len(races) / COLUMNS) * PANEL_HEIGHT
    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>', *header()]
    for index, race in enumerate(races):
        row, column = divmod(index, COLUMNS)
        place = f"{column * PANEL_WIDTH} {HEADER + row * PANEL_HEIGHT}"
        shapes += [f'<g transform="translate({place})">', *panel(race), "</g>"]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" font-family="sans-serif" font-size="12" fill="#222">',
            *shapes,
            "</svg>\n",
        ]
    )
