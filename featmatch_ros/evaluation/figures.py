"""`evaluate`: a result folder in; its figures out, as the JSON of `featmatch evaluate` has them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from featmatch_ros.evaluation.accuracy import MIN_PATH, SIGMA_BOUND
from featmatch_ros.evaluation.judgement import Judgement, judge
from featmatch_ros.evaluation.map_path import MapPath, read_map_path
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.timeline import Timeline, read_timeline
from featmatch_ros.evaluation.track_statistics import TrackStatistics, track_statistics
from featmatch_ros.evaluation.truth_file import Truth
from featmatch_ros.io.output.corrections import as_entry
from featmatch_ros.io.output.summary import STATES

Figures = dict[str, Any]  # a figure that cannot be had is None

ACCURACY_KEYS = (
    "compared_poses path_m ate_m max_error_m scale drift_percent drift_deg_per_m end_error_m end_error_deg "
    "position_within_covariance rotation_within_covariance"
).split()


class Evaluation(NamedTuple):
    """One run's figures, and the values per frame that they come from."""

    folder: ResultFolder
    timeline: Timeline
    tracks: TrackStatistics
    judgement: Judgement | None
    figures: Figures
    map_path: MapPath | None = None


def _distribution(values: np.ndarray) -> dict[str, float] | None:
    known = values[np.isfinite(values)]
    if not len(known):
        return None
    points = np.percentile(known, (0, 5, 50, 95, 100)).tolist()
    return dict(zip(("min", "p5", "median", "p95", "max"), points, strict=True), mean=float(known.mean()))


def _accuracy(judgement: Judgement | None, timeline: Timeline) -> Figures:
    figures: Figures = dict.fromkeys(ACCURACY_KEYS)
    if judgement is None:
        return figures
    figures["compared_poses"] = len(judgement.frames)
    if (pairs := judgement.pairs) is None:
        return figures
    path = float(pairs.distances()[-1])
    figures.update(path_m=path, ate_m=pairs.ate(), max_error_m=float(pairs.aligned_errors().max()))
    if path > MIN_PATH:
        figures["scale"] = pairs.scale()
    if (errors := judgement.errors) is None:
        return figures
    figures["end_error_m"], figures["end_error_deg"] = errors[-1].tolist()
    if drift := pairs.drift():
        figures.update(drift_percent=100 * drift[0], drift_deg_per_m=drift[1])
    bounds = SIGMA_BOUND * timeline.sigmas[judgement.frames] * (1, np.degrees(1))
    if not np.isnan(bounds).any():
        shares = (errors <= bounds)[1:].mean(0).tolist()
        figures["position_within_covariance"], figures["rotation_within_covariance"] = shares
    return figures


def _states(timeline: Timeline) -> Figures | None:
    if not timeline.has_odometry:
        return None
    frames = {state: timeline.states == state for state in STATES}
    return {
        state: {"frames": int(held.sum()), "seconds": round(float(timeline.durations[held].sum()), 6)}
        for state, held in frames.items()
    }


def _reasons(timeline: Timeline) -> list[Figures] | None:
    if timeline.reasons is None:
        return None
    return [
        {
            "reason": reason,
            "frames": sum(each.last_frame - each.first_frame + 1 for each in intervals),
            "intervals": [each._asdict() for each in intervals],
        }
        for reason, intervals in timeline.reason_intervals().items()
    ]


def _folder_warnings(folder: ResultFolder, timeline: Timeline, tracks: TrackStatistics) -> Iterator[str]:
    stated = folder.summary.get("frames", len(timeline))
    if folder.complete is False:
        yield f"the run was cut short; these are the figures of its first {len(timeline)} frames"
    elif stated != len(timeline):
        yield f"summary.json counts {stated} frames, but the tables hold {len(timeline)}"
    if folder.summary.get("error"):
        yield f"the run ended with an error: {folder.summary['error']}"
    if missing := int(((timeline.inliers > 0) & (tracks.counts == 0)).sum()):
        yield f"tracks.csv lacks {missing} frame(s) that were tracked"


def evaluate(path: Path, name: str, truth: Truth | None = None) -> Evaluation:
    """The figures of the run in the folder `path`. Time and memory are linear in its frames."""
    folder = ResultFolder(path)
    timeline = read_timeline(folder)
    judgement = judge(truth, folder, timeline) if truth and timeline.has_odometry else None
    tracks = track_statistics(folder, timeline)
    map_path = read_map_path(folder, timeline, judgement)
    warnings = [*_folder_warnings(folder, timeline, tracks), *(judgement.warnings if judgement else [])]
    if truth and not judgement:
        warnings.append("the run was made without --odometry, so it has no poses to hold against the truth")
    observations = int(tracks.counts.sum())
    figures = {
        "name": name,
        "frames": len(timeline),
        "seconds": round(float(timeline.durations.sum()), 6),
        "complete": folder.complete,
        **_accuracy(judgement, timeline),
        "map_ate_m": map_path.pairs.ate() if map_path and map_path.pairs else None,
        "map_loops": len(map_path.loops) if map_path else None,
        "tracks": len(tracks.lifetimes),
        "tracks_per_frame": _distribution(tracks.counts),
        "lifetime_frames": _distribution(tracks.lifetimes),
        "depth_share": int(tracks.with_depth.sum()) / observations if observations else None,
        "inliers": _distribution(timeline.inliers[timeline.states == "tracking"]),
        "reprojection_px": _distribution(tracks.reprojection.values),
        "epipolar_px": _distribution(tracks.epipolar.values),
        "states": _states(timeline),
        "reasons": _reasons(timeline),
        "measured_calibration": {name: as_entry(each) for name, each in folder.corrections().items()} or None,
        "warnings": warnings,
        "run_warnings": list(map(str, folder.summary.get("warnings", []))),
        **{key: folder.summary.get(key) for key in ("version", "model", "backend", "weights")},
    }
    return Evaluation(folder, timeline, tracks, judgement, figures, map_path)
