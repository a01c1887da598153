"""`featmatch track` on several recordings: a folder for each, and which of them are still to do."""

import json
import logging
import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from featmatch_ros.cli.options import settings_of
from featmatch_ros.errors import InputError
from featmatch_ros.io.output.earlier_run import NAMED_FLAGS
from featmatch_ros.io.output.provenance import provenance
from featmatch_ros.io.output.result_files import SUMMARY, TRACKS
from featmatch_ros.io.output.summary import read_summary
from featmatch_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)

NOT_OPTIONS = "input", "inputs", "out", "overwrite", "run", "ros_args"


def origin_of(args: Namespace) -> dict[str, object]:
    """What one recording's results are made from, as summary.json keeps it."""
    options = {
        name: value.name if name in NAMED_FLAGS else value
        for name, value in vars(args).items()
        if name not in NOT_OPTIONS and value not in (None, [])
    }
    return {"input": str(args.input.resolve()), "options": json.loads(json.dumps(options, default=str))}


def folder_names(inputs: list[Path]) -> dict[Path, Path]:
    """Each recording's own name; if two have the same, each one's path from the folder that holds all."""
    whole = {Path(os.path.normpath(path.absolute())): path for path in inputs}
    names = [Path(path.stem if path.is_file() else path.name) for path in whole]
    if len(set(names)) < len(names):
        common = os.path.commonpath([path.parent for path in whole])
        names = [path.relative_to(common) for path in whole]
    return dict(zip(whole.values(), names, strict=True))


def _job(args: Namespace, recording: Path, name: Path) -> Namespace:
    """The arguments for one of the recordings."""
    job = Namespace(**vars(args))
    job.input = recording
    job.out = args.out / name
    for flag in NAMED_FLAGS:
        if file := getattr(args, flag):
            if len(file.parts) != 1:
                raise InputError(f"with several recordings, --{flag} takes a file name without a folder")
            setattr(job, flag, job.out / file)
    return job


def _check_companions(job: Namespace) -> None:
    """One outside folder of images cannot belong to every recording."""
    for flag in ("right", "depth", "imu"):
        name = getattr(job, flag)
        if name and Path(name).exists() and (Path(name).is_absolute() or not (job.input / name).exists()):
            raise InputError(f"with several recordings, --{flag} must be a topic or a path inside each one")


def _is_done(job: Namespace, networks: Tracker) -> bool:
    """Whether the job's results are there. One that was cut short is allowed to replace what it left.

    Results without a summary are guarded as those of a single run are.
    """
    earlier = read_summary(job.out / SUMMARY)
    if job.overwrite or not earlier:
        return False
    advice = f"see its {SUMMARY}. Choose another place, or replace them with --overwrite"
    if any(earlier.get(key) != value for key, value in origin_of(job).items()):
        raise InputError(f"{job.out} holds results of another input or other options; {advice}")
    if not (earlier["complete"] and (job.out / TRACKS).exists()):
        job.overwrite = True
        return False
    if changed := [key for key, value in provenance(networks).items() if earlier.get(key) != value]:
        raise InputError(
            f"{job.out} holds results that differ from this run in {', '.join(changed)}; {advice}"
        )
    if earlier.get("error"):
        raise InputError(earlier["error"])
    return True


def track_many(args: Namespace, track: Callable[[Namespace, Tracker], None]) -> None:
    """Call `track` with each recording's arguments and the loaded networks. A bad one stops no other."""
    jobs = [_job(args, path, name) for path, name in folder_names(args.inputs).items()]
    failed = []
    skipped = 0
    with Tracker(**settings_of(args)) as networks:
        for number, job in enumerate(jobs, 1):
            log.info("recording %d of %d: %s", number, len(jobs), job.input)
            try:
                _check_companions(job)
                if _is_done(job, networks):
                    log.info("already done, in %s", job.out)
                    skipped += 1
                else:
                    track(job, networks)
            except (InputError, OSError) as error:
                log.error("error in %s: %s", job.input, error)
                failed.append(str(job.input))
    print(f"{len(jobs) - skipped - len(failed)} tracked, {skipped} already done, {len(failed)} failed")
    if failed:
        raise InputError(f"could not track {', '.join(failed)}")
