"""Draws docs/speed.svg from the tables of tracks and of matches in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
TABLES = ("Tracks", "Matches")  # by their first cell
PEER = re.compile("KLT|peer|PyTorch|OpenCV")
PART = re.compile("Matcher.push|alone")  # rows that are only a part of another
ROW_HEIGHT = 26
LABEL_WIDTH = 270
BAR_WIDTH = 400


def medians(page: str, title: str) -> dict[str, float]:
    """Milliseconds on the whole GPU, by the row's name."""
    table = page[page.index(f"| {title} | p50") :].partition("\n\n")[0]
    rows = re.findall(r"(?m)^\| ([^|]+) \| ([\d.]+) \|", table)
    return {name.replace("`", ""): float(ms) for name, ms in rows if not PART.search(name)}


def chart(page: str) -> str:
    """A bar for each row. Each table has its own scale."""
    parts = []
    top = 8
    for title in TABLES:
        parts.append(f'<text x="{LABEL_WIDTH}" y="{top + 14}" font-weight="bold">{title}</text>')
        top += ROW_HEIGHT
        rows = medians(page, title)
        for name, ms in rows.items():
            length = BAR_WIDTH * ms / max(rows.values())
            colour = "#999" if PEER.search(name) else "#27c"
            parts += [
                f'<text x="{LABEL_WIDTH - 8}" y="{top + 14}" text-anchor="end">{name}</text>',
                f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1f}" height="18" fill="{colour}"/>',
                f'<text x="{LABEL_WIDTH + length + 6:.1f}" y="{top + 14}">{ms:.2f} ms</text>',
            ]
            top += ROW_HEIGHT
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL_WIDTH + BAR_WIDTH + 80}" height="{top + 4}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart((DOCS / "performance.md").read_text()))
