"""Draws docs/speed.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW, LABELS, BARS = 26, 230, 430


def chart(page: str) -> str:
    table = page[page.index("| What |") :].partition("\n\n")[0]
    rows = [
        (name.replace("`", ""), float(ms))
        for name, ms in re.findall(r"(?m)^\| ([^|]+) \| ([\d.]+) \|", table)
    ]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABELS + BARS + 80}" '
        f'height="{ROW * len(rows) + 12}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    ]
    for index, (name, ms) in enumerate(rows):
        top, length = 8 + ROW * index, BARS * ms / max(ms for _, ms in rows)
        colour = "#999" if name.startswith(("PyTorch", "OpenCV", "plain")) else "#27c"
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{length:.1f}" height="18" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6:.1f}" y="{top + 14}">{ms:.2f} ms</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart((DOCS / "performance.md").read_text()))
