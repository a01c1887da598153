"""The report: one HTML page that needs no other file. It is built as a tree, so all text is escaped."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation import plots
from featmatch_ros.evaluation.figures import Evaluation
from featmatch_ros.evaluation.sample_frames import sample_frames
from featmatch_ros.evaluation.wording import UNKNOWN, printable, table_rows, when

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1050px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.6em } h2 { margin-top: 1.6em; border-bottom: 1px solid #ccc } h3 { margin-bottom: .3em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .2em 1.5em .2em 0; border-bottom: 1px solid #eee;
  min-width: 5em }
img { width: 100% } figure { margin: 0 } figcaption, .note { color: #555; font-size: .9em }
.frames { display: grid; grid-template-columns: 1fr 1fr; gap: 1em }
.key { margin-right: 1.2em } .swatch { display: inline-block; width: .8em; height: .8em; margin-right: .35em }
.warnings { background: #fff6e0; border-left: 4px solid #f90; padding: .5em 1em .5em 2em }
"""
METHOD = (
    "ATE is the RMS position error after a rigid fit. Drift is the mean error over a quarter of the path, "
    "per distance. An honest covariance has 95 to 99% of the errors within 2 sigma."
)
RESIDUALS = (
    "The reprojection error is that of points up to ten frames after their depth was measured. "
    "It and the epipolar distance grow if the calibration is wrong."
)
CORRECTIONS = (
    "How each right camera and the IMU differ from the calibration that was given, with one sigma. "
    "The odometry has allowed for it. A value within three sigmas of 0 shows nothing."
)


def _tag(name: str, *content: Element | str, **attributes: str) -> Element:
    element = Element(name, {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items()})
    for part in content:
        if not isinstance(part, str):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(part)
        else:
            element.text = (element.text or "") + printable(part)
    return element


def _image(data: bytes, description: str, kind: str = "png") -> Element:
    return _tag("img", src=f"data:image/{kind};base64,{base64.b64encode(data).decode()}", alt=description)


def _key(colour: str, label: str) -> Element:
    return _tag("span", _tag("span", class_="swatch", style=f"background: {colour}"), label, class_="key")


def _run_keys(runs: Sequence[Evaluation]) -> list[Element]:
    return [
        _key(plots.run_colour(index), f"{index + 1}: " * (len(runs) > 1) + run.figures["name"])
        for index, run in enumerate(runs)
    ]


def _table(header: Iterable[Element | str], rows: Iterable[Iterable[str]]) -> Element:
    head = _tag("tr", *(_tag("th", cell) for cell in header))
    return _tag("table", head, *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))


def _without_folders(text: str, run: Evaluation) -> str:
    """Shortens this machine's absolute paths, which are no business of the page's readers. Topics stay."""
    summary = run.folder.summary
    for path in (summary.get("input", ""), run.folder.path.resolve()):
        if len(Path(path).parts) > 2:
            text = text.replace(f"{Path(path).parent}/", "")

    def shortened(found: re.Match[str]) -> str:
        is_path = found[1] in ("home", "Users") or (len(found[1]) < 100 and Path("/", found[1]).is_dir())
        return "" if is_path else found[0]

    return re.sub(r"(?<![\w.])/([\w.-]+)/([^/\s]+/)*", shortened, text)


def _origin_rows(runs: Sequence[Evaluation]) -> Iterator[list[str]]:
    def origin(run: Evaluation) -> dict[str, object]:
        summary = run.folder.summary
        weights = summary.get("weights")
        digests = (
            [str(each).rpartition(":")[2][:12] for each in weights.values()]
            if isinstance(weights, dict)
            else []
        )
        return {
            "Recording": Path(summary.get("input", "")).name,
            **{key.capitalize(): summary.get(key) for key in ("version", "model", "backend")},
            "Weights": ", ".join(digests),
            **{key.capitalize(): run.folder.options.get(key) for key in ("preset", "stride")},
        }

    origins = list(map(origin, runs))
    for label in origins[0]:
        if any(each[label] for each in origins):
            yield [label, *(str(each[label] or UNKNOWN) for each in origins)]


def _overview(runs: Sequence[Evaluation], truth_name: str) -> Iterator[Element]:
    names = ", ".join(run.figures["name"] for run in runs)
    yield _tag("h1", f"featmatch report: {names}")
    yield _tag("p", f"Against the truth {truth_name}." if truth_name else "Without a truth.")
    warnings = [
        _tag("li", f"{run.figures['name']}: {_without_folders(text, run)}")
        for run in runs
        for text in run.figures["warnings"]
    ]
    if warnings:
        yield _tag("ul", *warnings, class_="warnings")
    yield _table(["", *_run_keys(runs)], [*table_rows([run.figures for run in runs]), *_origin_rows(runs)])
    yield _tag("p", f"{METHOD} {RESIDUALS}" if truth_name else RESIDUALS, class_="note")


def _maps(runs: Sequence[Evaluation]) -> Iterator[Element]:
    """Each in a picture of its own, since their frames differ."""
    if any(run.map_path for run in runs):
        yield _tag("h2", "Path in the map")
    for index, (run, key) in enumerate(zip(runs, _run_keys(runs), strict=True)):
        if run.map_path:
            keys = [
                key,
                _key(plots.LOOP_COLOUR, "loops"),
                *[_key("#c8c8c8", "truth")] * bool(run.map_path.pairs),
            ]
            picture = _image(
                plots.map_plot(run, plots.run_colour(index)), "The path in the map, and its loops"
            )
            yield _tag("figure", _tag("p", *keys), picture)


def _plots(runs: Sequence[Evaluation]) -> Iterator[Element]:
    yield _tag("h2", "Path")
    if any(run.timeline.has_pose.any() for run in runs):
        has_truth = any(run.judgement and run.judgement.pairs for run in runs)
        keys = [*_run_keys(runs), *[_key("#c8c8c8", "truth")] * has_truth]
        text = (
            "A dot marks the start, a red cross a loss, and orange dots coasting. "
            "The axes are the first camera's, so the views tilt if it was not level."
        )
        picture = _image(plots.path_plot(runs), "The path from above and from the side")
        yield _tag("figure", _tag("p", *keys), picture, _tag("figcaption", text))
    else:
        yield _tag("p", "No frame has a pose.")
    yield from _maps(runs)
    yield _tag("h2", "Over time")
    has_states = any(run.timeline.has_odometry for run in runs)
    states = [_key(colour, state) for state, colour in plots.STATE_COLOURS.items() if has_states]
    yield _tag("p", *_run_keys(runs), *states)
    yield _image(plots.time_plot(runs), "States, errors, tracks and residuals over time")
    yield _tag("h2", "Track lifetimes")
    yield _tag("p", *_run_keys(runs))
    yield _image(plots.lifetime_plot(runs), "The share of tracks that last at least so many frames")


def _reasons(run: Evaluation) -> Element:
    reasons = run.figures["reasons"]
    if reasons is None:
        return _tag(
            "p", "These results keep no reasons." if run.timeline.has_odometry else "No odometry ran."
        )
    if not reasons:
        return _tag("p", "None: no frame was lost or in doubt.")
    rows = [[_without_folders(each["reason"], run), str(each["frames"]), when(each)] for each in reasons]
    return _table(["Reason", "Frames", "When"], rows)


def _calibration(run: Evaluation) -> Iterator[Element]:
    rows = [
        [
            name,
            *(
                f"{angle:+.3f} ± {sigma:.3f}°"
                for angle, sigma in zip(each.degrees, each.degrees_sigma, strict=True)
            ),
            f"{each.milliseconds:+.1f} ± {each.milliseconds_sigma:.1f} ms",
        ]
        for name, each in run.folder.corrections().items()
    ]
    if rows:
        yield _tag("h3", "Measured calibration")
        yield _table(["Sensor", "Pitch", "Yaw", "Roll", "Time"], rows)
        yield _tag("p", CORRECTIONS, class_="note")


def _warnings(run: Evaluation) -> Element:
    items = [_tag("li", _without_folders(text, run)) for text in run.figures["run_warnings"]]
    if items:
        return _tag("ul", *items, class_="warnings")
    return _tag("p", "None." if run.folder.summary else "These results keep no warnings.")


def _frames(run: Evaluation) -> Iterator[Element]:
    try:
        samples = sample_frames(run)
    except (InputError, OSError) as error:
        yield _tag("p", f"No frames can be shown: {_without_folders(str(error), run)}.")
        return
    pictures = []
    for sample in samples:
        facts = [f"{run.timeline.seconds[sample.frame]:.2f} s", f"{len(sample.points)} tracks"]
        facts += filter(None, [str(run.timeline.states[sample.frame])])
        image = _image(plots.frame_picture(sample), f"Frame {sample.frame} with its tracks", "jpeg")
        pictures.append(
            _tag("figure", image, _tag("figcaption", f"Frame {sample.frame}: {', '.join(facts)}"))
        )
    yield _tag("p", *map(_key, plots.DEPTH_COLOURS[::-1], ("with a depth", "without")))
    yield _tag("div", *pictures, class_="frames")


def _run_section(run: Evaluation, key: Element) -> Iterator[Element]:
    yield _tag("h2", key)
    yield from _calibration(run)
    yield from (_tag("h3", "Reasons"), _reasons(run))
    yield from (_tag("h3", "Warnings"), _warnings(run))
    yield from (_tag("h3", "Frames"), *_frames(run))


def report(runs: Sequence[Evaluation], truth_name: str = "") -> bytes:
    """The page, in UTF-8. It has no script, and loads nothing."""
    style = _tag("style")
    style.text = STYLE
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", f"featmatch report: {', '.join(run.figures['name'] for run in runs)}"),
        style,
    )
    body = _tag("body", *_overview(runs, truth_name), *_plots(runs))
    for run, key in zip(runs, _run_keys(runs), strict=True):
        body.extend(list(_run_section(run, key)))
    page = tostring(_tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!DOCTYPE html>\n{page}\n".encode()
