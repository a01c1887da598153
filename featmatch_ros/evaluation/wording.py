"""Figures as words and table cells, for the terminal and the report alike."""

from collections.abc import Callable, Sequence
from typing import Any

from featmatch_ros.evaluation.figures import Figures
from featmatch_ros.io.output.corrections import from_entry
from featmatch_ros.io.output.summary import STATES

UNKNOWN = "-"
MAX_INTERVALS = 6


def _state(state: str) -> Callable[[Any], str]:
    return lambda states: "{seconds:.2f} s, {frames} frames".format(**states[state])


def _spread(template: str) -> Callable[[Any], str]:
    return lambda distribution: template.format(**distribution)


# A label, the figure's key, and its cell.
ROWS: list[tuple[str, str, Callable[[Any], str]]] = [
    ("Frames", "frames", str),
    *((f"Time {state}", "states", _state(state)) for state in STATES),
    ("Poses with a truth", "compared_poses", str),
    ("True path", "path_m", "{:.2f} m".format),
    ("ATE", "ate_m", "{:.4f} m".format),
    ("ATE in the map", "map_ate_m", "{:.4f} m".format),
    ("Largest error after the fit", "max_error_m", "{:.4f} m".format),
    ("Scale", "scale", "{:.4f}".format),
    ("Drift of the position", "drift_percent", "{:.2f}%".format),
    ("Drift of the rotation", "drift_deg_per_m", "{:.3f}°/m".format),
    ("Position error at the end", "end_error_m", "{:.4f} m".format),
    ("Rotation error at the end", "end_error_deg", "{:.2f}°".format),
    ("Positions within 2 sigma", "position_within_covariance", "{:.0%}".format),
    ("Rotations within 2 sigma", "rotation_within_covariance", "{:.0%}".format),
    ("Loops in the map", "map_loops", str),
    ("Tracks per frame: median, least", "tracks_per_frame", _spread("{median:.0f}, {min:.0f}")),
    ("Track lifetime: median, mean", "lifetime_frames", _spread("{median:.0f}, {mean:.1f} frames")),
    ("Tracks with a depth", "depth_share", "{:.0%}".format),
    ("Inliers: median, least", "inliers", _spread("{median:.0f}, {min:.0f}")),
    ("Reprojection error: median, p95", "reprojection_px", _spread("{median:.2f}, {p95:.2f} px")),
    ("Epipolar distance: median, p95", "epipolar_px", _spread("{median:.2f}, {p95:.2f} px")),
]


def printable(text: str) -> str:
    """Control characters, and a file name's bytes that are not UTF-8, become escapes such as \\x1b."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def table_rows(runs: Sequence[Figures]) -> list[list[str]]:
    """A label and a cell per run, for each figure that any run has."""
    return [
        [label, *(UNKNOWN if run[key] is None else cell(run[key]) for run in runs)]
        for label, key, cell in ROWS
        if any(run[key] is not None for run in runs)
    ]


def _interval(interval: Figures) -> str:
    first, last = interval["first_frame"], interval["last_frame"]
    frames = f"frame {first}" if first == last else f"frames {first} to {last}"
    return f"{interval['start_s']:.2f} to {interval['end_s']:.2f} s ({frames})"


def when(reason: Figures) -> str:
    """The first few intervals in which a reason held."""
    intervals = reason["intervals"]
    more = len(intervals) - MAX_INTERVALS
    return ", ".join(map(_interval, intervals[:MAX_INTERVALS])) + (f", and {more} more" if more > 0 else "")


def as_text(runs: Sequence[Figures]) -> str:
    """The runs side by side, and then each one's measured calibration, reasons and warnings."""
    rows = [["", *(printable(run["name"]) for run in runs)], *table_rows(runs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for run in runs:
        reasons = [f"{reason['reason']}: {when(reason)}" for reason in run["reasons"] or []]
        measured = [
            f"{name}: {from_entry(each)}" for name, each in (run["measured_calibration"] or {}).items()
        ]
        for title, entries in (
            ("Corrections to the calibration of", measured),
            ("Reasons in", reasons),
            ("Warnings of", run["run_warnings"]),
        ):
            if entries:
                lines += ["", f"{title} {run['name']}", *(f"  {entry}" for entry in entries)]
    return "\n".join(map(printable, lines))
