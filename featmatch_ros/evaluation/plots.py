"""The report's pictures. No name or reason is drawn: the page gives them as text, beside their colours."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from featmatch_ros.evaluation.accuracy import SIGMA_BOUND
from featmatch_ros.evaluation.figures import Evaluation
from featmatch_ros.evaluation.sample_frames import Sample
from featmatch_ros.geometry.se3 import inverse

RUN_COLOURS = "#0072b2", "#cc79a7", "#56b4e9", "#8c564b", "#6a3d9a", "#999933", "#17a398", "#332288"
STATE_COLOURS = {"tracking": "#30a030", "coasting": "#ff9900", "lost": "#e02020"}
TRUTH_COLOUR = "#222222"
LOOP_COLOUR = "#cc00cc"
DEPTH_COLOURS = "#ffb000", "#30e060"  # without a depth, and with one
WIDTH = 10.5  # inches
DPI = 150
STYLE = {"font.size": 9, "axes.grid": True, "grid.alpha": 0.3, "lines.linewidth": 1.2}


def run_colour(index: int) -> str:
    """The colour of a run, by its place among the runs."""
    return RUN_COLOURS[index % len(RUN_COLOURS)]


def _rendered(draw: Callable[[Figure], None], size: tuple[float, float], kind: str = "png") -> bytes:
    """A picture's file. The user's own matplotlibrc has no say in it."""
    file = io.BytesIO()
    with style.context(["default", STYLE]):
        figure = Figure(figsize=size, dpi=DPI, layout="constrained")
        draw(figure)
        figure.savefig(file, format=kind)
    return file.getvalue()


def _in_one_frame(runs: Sequence[Evaluation]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The runs' and the truth's positions [N, 3]. Runs are fitted to the truth, as the first one sees it."""
    fits = [
        run.judgement.pairs.alignment() if run.judgement and run.judgement.pairs else None for run in runs
    ]
    from_truth = next((inverse(fit) for fit in fits if fit is not None), np.eye(4))
    paths, true_paths = [], []
    for run, fit in zip(runs, fits, strict=True):
        poses = run.timeline.poses
        paths.append((poses if fit is None else from_truth @ fit @ poses)[:, :3, 3])
        if run.judgement and fit is not None:
            true_paths.append((from_truth @ run.judgement.true_poses)[:, :3, 3])
    return paths, true_paths


def _draw_path(axes: Axes, points: np.ndarray, states: np.ndarray, colour: str) -> None:
    """`points` [N, 2] are NaN while the run is lost."""
    posed = np.flatnonzero(np.isfinite(points[:, 0]))
    axes.plot(*points.T, color=colour)
    axes.plot(*points[posed[:1]].T, "o", color=colour)
    axes.plot(*points[states == "coasting"].T, ".", color=STATE_COLOURS["coasting"], markersize=4)
    axes.plot(*points[:-1][states[1:] == "lost"].T, "x", color=STATE_COLOURS["lost"], markeredgewidth=2)


def _two_views(everything: np.ndarray, draw_view: Callable[[Axes, np.ndarray], None]) -> bytes:
    """A PNG of positions [N, 3] from above and from the side. `draw_view` gets each projection [3, 2]."""
    extent = np.nanmax(everything, 0) - np.nanmin(everything, 0)
    labels = "right, m", "up, m", "forward, m"
    views = {"From above": [0, 2], "From the side": [0 if extent[0] > extent[2] else 2, 1]}

    def draw(figure: Figure) -> None:
        for place, (title, shown) in enumerate(views.items(), 1):
            axes = figure.add_subplot(
                1, 2, place, title=title, xlabel=labels[shown[0]], ylabel=labels[shown[1]]
            )
            draw_view(axes, np.diag([1.0, -1.0, 1.0])[:, shown])
            axes.set_aspect("equal", "datalim")

    return _rendered(draw, (WIDTH, 4.6))


def _draw_truth(axes: Axes, points: np.ndarray) -> None:
    axes.plot(*points.T, color=TRUTH_COLOUR, linewidth=3.5, alpha=0.25)


def path_plot(runs: Sequence[Evaluation]) -> bytes:
    """A PNG of the paths from above and from the side, if the first camera was level. It needs a pose."""
    paths, true_paths = _in_one_frame(runs)

    def draw_view(axes: Axes, projection: np.ndarray) -> None:
        for path in true_paths:
            _draw_truth(axes, path @ projection)
        for index, (run, path) in enumerate(zip(runs, paths, strict=True)):
            _draw_path(axes, path @ projection, run.timeline.states, run_colour(index))

    return _two_views(np.vstack(paths + true_paths), draw_view)


def map_plot(run: Evaluation, colour: str) -> bytes:
    """A PNG like `path_plot`, of a run's path in its map and of the loops. The truth is fitted to it."""
    assert run.map_path is not None
    poses, loops, pairs = run.map_path
    true_paths = []
    if pairs and run.judgement:
        true_paths.append((inverse(pairs.alignment()) @ run.judgement.true_poses)[:, :3, 3])

    def draw_view(axes: Axes, projection: np.ndarray) -> None:
        for path in true_paths:
            _draw_truth(axes, path @ projection)
        _draw_path(axes, poses[:, :3, 3] @ projection, run.timeline.states, colour)
        axes.add_collection(LineCollection(list(loops @ projection), colors=LOOP_COLOUR, zorder=3))
        axes.plot(*(loops.reshape(-1, 3) @ projection).T, ".", color=LOOP_COLOUR, markersize=3)

    return _two_views(np.vstack([poses[:, :3, 3], *true_paths]), draw_view)


def _series(run: Evaluation) -> dict[str, list[np.ndarray]]:
    """Each panel's values [N] per frame: those of a full line, and perhaps of a dashed one."""
    timeline, tracks = run.timeline, run.tracks
    aligned, since_start = np.full(len(timeline), np.nan), np.full((len(timeline), 2), np.nan)
    if run.judgement and run.judgement.pairs:
        aligned[run.judgement.frames] = run.judgement.pairs.aligned_errors()
        if run.judgement.errors is not None:
            since_start[run.judgement.frames] = run.judgement.errors
    bounds = SIGMA_BOUND * timeline.sigmas * (1, np.degrees(1))
    errors = "error since the start, and 2 sigma (dashed)" if run.judgement else "2 sigma (dashed)"
    return {
        "Position error after the fit, m": [aligned],
        f"Position: {errors}, m": [since_start[:, 0], bounds[:, 0]],
        f"Rotation: {errors}, degrees": [since_start[:, 1], bounds[:, 1]],
        "Tracks, and inliers (dashed)": [tracks.counts, timeline.inliers],
        "Tracks with a depth, %": [100 * tracks.with_depth / np.where(tracks.counts, tracks.counts, np.nan)],
        "Median reprojection error, px": [tracks.reprojection.medians],
        "Median epipolar distance, px": [tracks.epipolar.medians],
    }


def _draw_states(axes: Axes, runs: Sequence[Evaluation]) -> None:
    for index, run in enumerate(runs):
        for state, intervals in run.timeline.intervals(run.timeline.states.tolist()).items():
            bars = [(each.start_s, each.end_s - each.start_s) for each in intervals]
            # The edge keeps a short loss visible in a long run.
            on_top = state != "tracking"
            axes.broken_barh(
                bars, (index - 0.4, 0.8), color=STATE_COLOURS[state], linewidth=on_top, zorder=2 + on_top
            )
    axes.set_yticks(range(len(runs)), [f"run {index + 1}" for index in range(len(runs))])
    axes.set_title("State", loc="left")
    axes.invert_yaxis()
    axes.grid(False)


def time_plot(runs: Sequence[Evaluation]) -> bytes:
    """A PNG with a panel for each quantity that any run has."""
    panels: dict[str, list[tuple[int, list[np.ndarray]]]] = {}
    for index, run in enumerate(runs):
        for title, lines in _series(run).items():
            if np.isfinite(lines).any():
                panels.setdefault(title, []).append((index, lines))
    has_states = any(run.timeline.has_odometry for run in runs)
    heights = [0.25 * len(runs)] * has_states + [1.0] * len(panels)

    def draw(figure: Figure) -> None:
        rows = figure.subplots(
            len(heights), sharex=True, squeeze=False, gridspec_kw={"height_ratios": heights}
        )
        if has_states:
            _draw_states(rows[0, 0], runs)
        for axes, (title, entries) in zip(rows[int(has_states) :, 0], panels.items(), strict=True):
            for index, lines in entries:
                for values, dashes in zip(lines, ("-", "--"), strict=False):
                    axes.plot(runs[index].timeline.seconds, values, dashes, color=run_colour(index))
            axes.set_title(title, loc="left")
            highest = max(np.nanmax(np.where(np.isinf(lines), 0, lines)) for _, lines in entries)
            axes.set_ylim(0, 1.08 * highest or 1)
        rows[-1, 0].set_xlabel("seconds since the first frame")

    return _rendered(draw, (WIDTH, 0.5 + sum(heights) + 0.35 * len(heights)))


def lifetime_plot(runs: Sequence[Evaluation]) -> bytes:
    """A PNG of the share of tracks that last at least so many frames."""

    def draw(figure: Figure) -> None:
        axes = figure.add_subplot(xlabel="frames", ylabel="tracks that last as long, %", ylim=(0, 103))
        for index, run in enumerate(runs):
            lasting = np.bincount(run.tracks.lifetimes, minlength=2)[:0:-1].cumsum()[::-1]
            shares = 100 * lasting / max(lasting[0], 1)
            axes.plot(np.arange(1, len(lasting) + 1), shares, color=run_colour(index))

    return _rendered(draw, (WIDTH, 2.4))


def frame_picture(sample: Sample) -> bytes:
    """A JPEG of the image, with each track's point and its last step."""
    height, width = sample.grey.shape
    colours = [DEPTH_COLOURS[has_depth] for has_depth in sample.has_depth.tolist()]

    def draw(figure: Figure) -> None:
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1))
        axes.imshow(sample.grey, cmap="gray", vmin=0, vmax=255)
        axes.set_autoscale_on(False)
        steps = np.stack([sample.previous, sample.points], axis=1)
        axes.add_collection(LineCollection(list(steps), colors=colours, linewidths=0.8))
        axes.scatter(sample.points[:, 0], sample.points[:, 1], s=7, c=colours, linewidths=0)
        axes.set_axis_off()

    inches = WIDTH / 2 / max(width, height)
    return _rendered(draw, (max(width * inches, 0.1), max(height * inches, 0.1)), "jpeg")
