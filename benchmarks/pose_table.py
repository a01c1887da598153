"""The speed benchmark's tables of `FrontEnd` beside cuVSLAM."""

from collections.abc import Callable
from statistics import geometric_mean

import numpy as np

from benchmarks.pose_rows import CASES, FOUR_PAIRS, HEADLINE, OURS, PEER, Case
from benchmarks.tables import print_table
from benchmarks.turns import Result, Results

Measure = Callable[[Result], float | None]

# By column: what is measured, and its decimals.
MEASURES: dict[str, tuple[Measure, int]] = {
    "p50 ms": (lambda result: float(np.percentile(result.milliseconds, 50)), 2),
    "p99 ms": (lambda result: float(np.percentile(result.milliseconds, 99)), 2),
    "CPU ms": (lambda result: result.cpu_milliseconds / len(result.milliseconds), 2),
    "ATE m": (lambda result: result.ate, 4),
    "Lost": (lambda result: result.unanswered, 0),
}
COMPARED = "p50 ms", "p99 ms", "CPU ms", "ATE m"


def _cell(value: float | None, decimals: int = 2) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def print_poses(results: Results, sms: int) -> None:
    """Each cell is ours / cuVSLAM's. The ratios follow, where both of their rows were timed."""

    def value(case: Case, contender: str, column: str) -> float | None:
        result = results.get(case.row_name(contender), {}).get(sms)
        return MEASURES[column][0](result) if result else None

    def ratio(over: float | None, under: float | None) -> float | None:
        return over / under if over and under else None

    def both(case: Case, column: str) -> str:
        cells = [_cell(value(case, contender, column), MEASURES[column][1]) for contender in (OURS, PEER)]
        return " / ".join(cell or "-" for cell in cells) if any(cells) else ""

    def mean_ratio(column: str) -> str:
        ratios = [ratio(value(case, OURS, column), value(case, PEER, column)) for case in HEADLINE]
        return _cell(geometric_mean(filter(None, ratios))) if all(ratios) else ""

    def growth(contender: str, column: str) -> str:
        return _cell(ratio(value(FOUR_PAIRS, contender, column), value(HEADLINE[2], contender, column)))

    rows = [[case.title, *(both(case, column) for column in MEASURES)] for case in CASES]
    rows.append(["ours over cuVSLAM, geometric mean of the first four", *map(mean_ratio, COMPARED), ""])
    for contender in (OURS, PEER):
        rows.append([f"four pairs over one, {contender}", *(growth(contender, c) for c in COMPARED), ""])
    if timed := [row for row in rows if any(row[1:])]:
        print_table([f"Ours / cuVSLAM{f', on {sms} SMs' if sms else ''}", *MEASURES], timed)
