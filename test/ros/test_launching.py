import os
import re
import signal
from pathlib import Path

from ament_index_python import get_package_share_directory

from featmatch_ros import msg
from support.nodes import FAST
from support.rigs import image


def test_a_parameter_file_as_people_save_it_and_respawn(probe):
    text = (
        "%YAML:1.0\n/**:\n  ros__parameters:\n    max_keypoints: 64\n"
        "    match_threshold: 0\n    cameras: []\n    model: aliked\n"
    )
    (probe.folder / "p.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    probe.launch("matcher.launch.py", params_file=probe.folder / "p.yaml", respawn="true", **FAST)
    probe.listen(msg.Features, "features")
    assert len(probe.ask(image(0), answer="features").x) == 64
    os.kill(int(re.search(r"process started with pid \[(\d+)", probe.log)[1]), signal.SIGKILL)
    probe.until(lambda: probe.log.count("active on") == 2)
    assert probe.log.count("64 keypoints") == 2


def test_the_shipped_config_file_loads_and_launch_arguments_override_it(probe):
    shipped = Path(get_package_share_directory("featmatch_ros"), "config/matcher.yaml").read_text()
    (probe.folder / "p.yaml").write_text(shipped.replace("max_keypoints: 0", "max_keypoints: 99"))
    probe.launch("matcher.launch.py", params_file=probe.folder / "p.yaml", cameras="a,b", **FAST)
    probe.until(lambda: "active on" in probe.log, 30)
    assert f"/a/image, {probe.namespace}/b/image, with preset fast and 99 keypoints" in probe.log
    assert "WARN" not in probe.log.partition("active on")[0]
