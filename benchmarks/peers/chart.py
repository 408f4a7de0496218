"""The results as an SVG: a panel of bars for each row, and a column for each path."""

from __future__ import annotations

from collections.abc import Iterator
from xml.sax.saxutils import escape

from .markdown import number
from .results import Json

_COLOURS = {
    "kvferry": "#0969da",
    "nixl": "#57606a",
    "nixl_pack": "#6e7781",
    "ceiling": "#d0d7de",
    "mooncake": "#8c959f",
    "ucxx": "#afb8c1",
}
_MARGIN, _LINE, _LABEL, _BAR, _PANEL = 16, 17, 110, 270, 450


def render(results: Json) -> str:
    grid: dict[str, dict[str, Json]] = {}
    for row in results["rows"]:
        path, kind = row["name"].split("/")
        grid.setdefault(kind, {})[path] = row
    caption = "Host memory, no RDMA. Bars: medians. Lines: range. Each panel has its own scale."
    shapes, top = [_text(_MARGIN, _MARGIN, caption)], _MARGIN + 2 * _LINE
    for panels in grid.values():
        for column, row in enumerate(panels.values()):
            shapes += _panel(row, _MARGIN + column * _PANEL, top)
        top += (max(len(_shown(row)) for row in panels.values()) + 2) * _LINE
    width = 2 * _MARGIN + max(map(len, grid.values())) * _PANEL
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
            f'viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="#1f2328">',
            "<title>kvferry beside other transfer libraries</title>",
            f'<rect width="{width}" height="{top}" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _shown(row: Json) -> list[Json]:
    return [figure for figure in row["figures"] if not figure.get("absent")]


def _panel(row: Json, left: int, top: int) -> Iterator[str]:
    unit = row["unit"] if row["unit"] == "GB/s" else f"{row['unit']}, lower is better"
    yield _text(left, top, f"{row['title']} ({unit})", ' font-weight="bold"')
    scale = _BAR / max((figure["max"] for figure in row["figures"] if "max" in figure), default=1)
    axis = left + _LABEL
    for line, figure in enumerate(_shown(row), 1):
        y = top + line * _LINE
        yield _text(axis - 6, y, figure["name"], ' text-anchor="end"')
        if "median" not in figure:
            yield _text(axis, y, "failed")
            continue
        median, least, greatest = (figure[key] * scale for key in ("median", "min", "max"))
        colour = _COLOURS[figure["library"]]
        yield f'<rect x="{axis}" y="{y + 1}" width="{median:.1f}" height="13" fill="{colour}"/>'
        yield f'<path d="M{axis + least:.1f} {y + 7.5}H{axis + greatest:.1f}" stroke="#1f2328"/>'
        yield _text(axis + greatest + 5, y, number(figure["median"]))


def _text(x: float, top: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{top + 12}"{attributes}>{escape(text)}</text>'
