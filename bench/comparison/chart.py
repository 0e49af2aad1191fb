"""Draws the ratios as an SVG bar chart, with a group of bars for each contest."""

from collections.abc import Iterator, Sequence
from html import escape

from comparison.lineup import Contest
from comparison.report import Standing, format_seconds, standings
from comparison.results import Results

WIDTH = 840
MARGIN = 20
BARS_LEFT = 125
BARS_WIDTH = 320
NOTES_LEFT = 535
ROW = 22
INK, MUTED, AHEAD, BEHIND = "#1f2328", "#59636e", "#2f6fde", "#d1782f"


def label(x: float, y: float, text: str, color: str = INK, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{color}" {style}>{escape(text)}</text>'


def bar(standing: Standing, top: int, unit: float) -> Iterator[str]:
    length, baseline = standing.ratio * unit, top + 12
    color = AHEAD if standing.ratio >= 1 else BEHIND
    ours, theirs = format_seconds(standing.our_seconds), format_seconds(standing.peer_seconds)
    yield label(BARS_LEFT - 10, baseline, standing.workload, style='text-anchor="end"')
    yield f'<rect x="{BARS_LEFT}" y="{top}" width="{length:.1f}" height="16" fill="{color}"/>'
    ratio = f"{standing.bound}{standing.ratio:.2f}x"
    yield label(BARS_LEFT + max(length, unit) + 6, baseline, ratio)
    yield label(
        NOTES_LEFT, baseline, f"{ours} s vs {standing.bound}{theirs} s, {standing.peer}", MUTED
    )


def group(title: str, rows: Sequence[Standing], top: int, unit: float) -> Iterator[str]:
    yield label(MARGIN, top - 10, title, style='font-weight="bold"')
    for index, standing in enumerate(rows):
        yield from bar(standing, top + index * ROW, unit)
    line = f"M{BARS_LEFT + unit:.1f} {top - 3}v{len(rows) * ROW}"
    yield f'<path d="{line}" stroke="{INK}" stroke-dasharray="3 2"/>'


def svg(contests: Sequence[Contest], results: Results) -> str:
    groups = {
        f"{c.model}, {c.ours.name}": rows for c in contests if (rows := standings(c, results))
    }
    unit = BARS_WIDTH / max([1, *(row.ratio for rows in groups.values() for row in rows)])
    title = "Speed relative to the fastest peer on each workload"
    shapes = [
        label(MARGIN, 30, title, style='font-size="16" font-weight="bold"'),
        label(MARGIN, 50, f"The dashed line is that peer. {results.machine}.", MUTED),
    ]
    top = 95
    for name, rows in groups.items():
        shapes += group(name, rows, top, unit)
        top += len(rows) * ROW + 36
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top - 22}" '
        f'viewBox="0 0 {WIDTH} {top - 22}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="12" role="img"><title>{title}</title>'
    )
    background = '<rect width="100%" height="100%" rx="6" fill="#fff"/>'
    return "\n".join([opening, background, *shapes, "</svg>\n"])
