"""Record this checkout's promises in test/release/VERSION. Run it once, when that version is released."""

import json
import shutil
import tempfile
from pathlib import Path

from featmatch_ros import __version__
from tools.probe import Probe
from tools.release import commands, library, messages, nodes, sample
from tools.release.compare import Description


def record(scratch: Path, folder: Path) -> None:
    """Run the library, the commands and the nodes, and fill `folder`."""
    recording = sample.write_recording(scratch / "recording")
    results = library.make_results(recording)
    promises: Description = {
        "library": library.describe_library(),
        "results": library.describe_results(results),
        "commands": commands.describe_commands(),
        "statuses": commands.run_commands(recording, scratch / "out"),
        "messages": messages.describe_messages(),
        "launching": nodes.describe_launching(),
    }
    for name in commands.RESULT_FILES:
        shutil.copy(scratch / "out" / name, folder)
    shutil.copy(sample.CHECKOUT / "config/matcher.yaml", folder / "parameters.yaml")
    library.write_stored(folder)
    del results["Tracker"]
    with (folder / "results.pickle").open("wb") as file:
        library.PortablePickler(file, protocol=4).dump(results)
    with Probe() as probe:
        nodes.start_nodes(probe, folder / "parameters.yaml")
        nodes.record_bag(probe, recording, folder / "bag")
        probe.spin(5)  # nothing tells when discovery is complete
        promises["graph"] = nodes.describe_graph(probe)
        promises["declared"] = nodes.describe_declared_parameters(probe)
    for name, description in promises.items():
        (folder / f"{name}.json").write_text(json.dumps(description, indent=1, sort_keys=True) + "\n")


def main() -> None:
    """A record is never replaced."""
    folder = sample.CHECKOUT / "test/release" / __version__
    if folder.exists():
        raise SystemExit(f"{folder} exists. Raise the version before recording a release")
    with tempfile.TemporaryDirectory() as scratch:
        new_record = Path(scratch, "record")
        new_record.mkdir()
        record(Path(scratch), new_record)
        shutil.copytree(new_record, folder)


if __name__ == "__main__":
    main()
