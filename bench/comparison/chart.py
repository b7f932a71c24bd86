"""Draws ratios as horizontal bars."""

import math
from html import escape

LEFT, WIDTH, TOP, ROW_HEIGHT = 330, 360, 40, 24


def bar_chart(title: str, bars: list[tuple[str, float]]) -> str:
    """An SVG with a bar for each label, on a logarithmic scale from 1 to 100."""

    def x_of(ratio: float) -> float:
        return LEFT + WIDTH * math.log10(min(max(ratio, 1), 100)) / 2

    def text(x: float, y: float, anchor: str, content: str) -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'

    bottom = TOP + ROW_HEIGHT * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}"'
        f' height="{bottom + 30}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT + WIDTH / 2, 22, "middle", f"{title} (log scale)"),
    ]
    for tick in (1, 3, 10, 30, 100):
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x_of(tick), bottom + 18, "middle", f"{tick}x"))
    for index, (label, ratio) in enumerate(bars):
        y = TOP + ROW_HEIGHT * index + 4
        length = x_of(ratio) - LEFT
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="16" fill="#3b6ea5"/>')
        parts.append(text(LEFT - 8, y + 13, "end", label))
        parts.append(text(LEFT + length + 5, y + 13, "start", f"{ratio:.1f}x"))
    return "\n".join([*parts, "</svg>", ""])
