"""Time per frame beside the peers, on real consecutive frames: poses, tracks and matches."""

import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import fp16_peer, matching_rows, pose_rows, pytorch_peer, tracking_rows
from benchmarks.pose_table import print_poses
from benchmarks.tables import add_pause, print_table, wait_if_asked
from benchmarks.truth import data_parser
from benchmarks.turns import Contender, Entry, Inputs, Result, Results, shared_cache, take_turns
from featmatch_ros import Settings
from featmatch_ros.keywords import Keywords
from featmatch_ros.runtime.loader import choose_backend

SUPERPOINT = "superpoint, 9 layers"


def _ours(key: str, name: str, model: str, options: Keywords, needs_gpu: bool = True) -> Contender:
    return Contender(key, partial(matching_rows.ours, name, model, options), needs_gpu=needs_gpu)


# Those that RATIOS compares are neighbours, so that they run at once.
CONTENDERS = [
    *pose_rows.contenders(),
    _ours("superpoint", SUPERPOINT, "superpoint", {"early_exit": False}, needs_gpu=False),
    Contender("lifted", matching_rows.lifted_files),
    Contender("fp16", partial(fp16_peer.rows, "ordinary")),
    Contender("fp16-tuned", partial(fp16_peer.rows, "tuned")),
    Contender("pytorch", pytorch_peer.rows, needs_gpu=False),
    Contender("mono", tracking_rows.mono, needs_gpu=False),
    Contender("stereo", tracking_rows.stereo, needs_gpu=False),
    Contender("klt", tracking_rows.klt, uses_gpu=False, needs_gpu=False),
    _ours("builtin", "builtin", "builtin", {}, needs_gpu=False),
    _ours("fast", "builtin, `fast`", "builtin", {"preset": "fast"}, needs_gpu=False),
    _ours(
        "engines", f"{SUPERPOINT}, on engines", "superpoint", {"early_exit": False, "matcher_kernels": False}
    ),
    _ours("superpoint-3", "superpoint, 3 layers", "superpoint", {"early_exit": False, "layers": 3}),
    _ours("aliked", "aliked, early exit", "aliked", {}),
    _ours("aliked-9", "aliked, 9 layers", "aliked", {"early_exit": False}),
    Contender("sift", matching_rows.sift, uses_gpu=False, needs_gpu=False),
    *(Contender(f"keypoints-{n}", partial(matching_rows.with_keypoints, n)) for n in (256, 512, 2048)),
    Contender("sizes", matching_rows.with_other_images),
    Contender("imported", matching_rows.imported_route),
]
START = "start"  # the table of first poses and host memory
GROUPS = {
    "headline": [case.key for case in pose_rows.HEADLINE],
    "poses": [*(case.key for case in pose_rows.CASES), START],
}
RATIOS = [
    *((name, SUPERPOINT) for name in fp16_peer.NAMES.values()),
    (matching_rows.LIFTED, matching_rows.LIFTED_TWIN),
    (pytorch_peer.NAME, SUPERPOINT),
    ("EuRoC: 200 tracks", "EuRoC: `Matcher.push`"),
    ("EuRoC: 1000 tracks", "EuRoC: `Matcher.push`"),
    ("KITTI stereo: 200 tracks", "KITTI left: `Matcher.push`"),
    ("EuRoC: 200 tracks by KLT", "EuRoC: 200 tracks"),
    ("KITTI stereo: 200 tracks by KLT", "KITTI stereo: 200 tracks"),
]
TITLES = {"tracks": "Tracks", "matches": "Matches", "scaling": SUPERPOINT}


def _whole_number(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}"


def _cells(by_sms: dict[int, Result], shares: list[int]) -> dict[str, str]:
    """One row's cells, by column."""
    cells = {}
    for sms in shares:
        for percent in (50, 99):
            column = f"{sms} SMs, p{percent}" if sms else f"p{percent} ms"
            cells[column] = f"{np.percentile(by_sms[sms].milliseconds, percent):.2f}" if sms in by_sms else ""
    first = by_sms[min(by_sms)]
    return cells | {"Correct": _whole_number(first.correct), "GPU MiB": _whole_number(first.device_mib)}


def print_times(results: Results, shares: list[int]) -> None:
    """The tables, without their empty columns. Matches come quickest first."""
    for table, title in TITLES.items():
        firsts = [by_sms[min(by_sms)] for by_sms in results.values()]
        chosen = [result for result in firsts if result.table == table]
        if table == "matches":
            chosen.sort(key=lambda result: float(np.median(result.milliseconds)))
        rows = [{title: result.name} | _cells(results[result.name], shares) for result in chosen]
        if rows:
            columns = [column for column in rows[0] if any(row[column] for row in rows)]
            print_table(columns, [[row[column] for column in columns] for row in rows])


def print_ratios(results: Results, shares: list[int]) -> None:
    """Of the rows that were both timed."""

    def ratio(over: str, under: str, sms: int) -> str:
        if sms not in results[over] or sms not in results[under]:
            return ""
        first, second = (np.median(results[name][sms].milliseconds) for name in (over, under))
        return f"{first / second:.2f}"

    timed = [pair for pair in RATIOS if set(pair) <= results.keys()]
    if timed:
        print_table(
            ["p50 of", "Over that of", *(f"{sms} SMs" if sms else "Ratio" for sms in shares)],
            [[*pair, *(ratio(*pair, sms) for sms in shares)] for pair in timed],
        )


def main() -> None:
    """Print the tables. Exit with 1 if a contender is left out."""
    names = [*GROUPS, START, *dict.fromkeys(contender.name for contender in CONTENDERS)]
    parser = data_parser(__doc__)
    parser.add_argument("--weights", type=Path, default=Path(".run/test-weights"))
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="C", help=" ".join(names))
    parser.add_argument("--frames", type=int, help="of each row; default: 400 on a GPU, 25 on a CPU")
    parser.add_argument("--sms", type=int, default=16, help="also run on this many of the GPU's; 0: do not")
    parser.add_argument("--at-once", type=int, default=4, help="contenders; each takes 2 GiB of the GPU's")
    add_pause(parser)
    args = parser.parse_args()

    backend, about = choose_backend(Settings())
    print(f"backend {backend}: {about}\n", flush=True)
    inputs = Inputs(args.data, args.weights, shared_cache(), on_gpu=backend == "tensorrt")
    shares = [0, args.sms] if inputs.on_gpu and args.sms else [0]
    if not (args.weights / "superpoint.onnx").is_file() and args.only is names:
        names.remove("lifted")
    wanted = {name for each in args.only for name in GROUPS.get(each, [each])}
    chosen = [c for c in CONTENDERS if c.name in wanted and (inputs.on_gpu or not c.needs_gpu)]
    finished: list[Entry] = []
    for start in range(0, len(chosen), args.at_once):
        with ExitStack() as stack:
            entries = [
                stack.enter_context(closing(Entry(contender, inputs._replace(sms=sms))))
                for sms in shares
                for contender in chosen[start : start + args.at_once]
                if not sms or (contender.uses_gpu and not contender.shares_gpu)
            ]
            for entry in entries:
                entry.wait()
            wait_if_asked(args)
            take_turns(entries, args.frames or (400 if inputs.on_gpu else 25))
        finished += entries

    results: Results = {}
    for entry in finished:
        for result in entry.results:
            results.setdefault(result.name, {})[entry.sms] = result
    for sms in shares:
        print_poses(results, sms)
    print_times(results, shares)
    print_ratios(results, shares)
    if START in wanted:
        print_table(["A warm start", "Seconds to the first pose", "Host MiB"], pose_rows.start_rows(inputs))
    sys.exit(not all(entry.results for entry in finished))


if __name__ == "__main__":
    main()
