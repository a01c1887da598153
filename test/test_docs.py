"""The manual's commands, code, tables and links are true."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from featmatch_ros.cli.main import make_parser
from featmatch_ros.ros.node_settings import MatcherSettings, OdometrySettings
from featmatch_ros.settings import option_specs
from support.calibrations import ROS_YAML
from support.images import GOLDEN
from tools.write_reference import CHECKOUT, generated

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")), CHECKOUT / "engines/builtin/README.md"]
LAUNCH_ONLY = (
    "image camera_info right_image right_camera_info depth imu mask_topic "
    "namespace params_file respawn driver"
).split()


def blocks(language):
    return [
        block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def commands():
    lines = (line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines())
    return [words for line in lines if (words := shlex.split(line.removeprefix("./run "), comments=True))]


def test_the_parameter_tables_and_the_config_file_are_current():
    for path, text in generated().items():
        assert path.read_text() == text, "run: ./run python -m tools.write_reference"


def test_every_featmatch_command_parses():
    found = [words[words.index("featmatch") + 1 :] for words in commands() if "featmatch" in words]
    assert len(found) > 10
    for words in found:
        make_parser().parse_args(words[: words.index("--ros-args")] if "--ros-args" in words else words)


def test_every_launch_command_names_a_real_file_and_real_arguments():
    known = {*LAUNCH_ONLY, *option_specs(MatcherSettings), *option_specs(OdometrySettings)}
    found = [words[3:] for words in commands() if words[:3] == ["ros2", "launch", "featmatch_ros"]]
    assert len(found) > 3
    for file, *arguments in found:
        assert (CHECKOUT / "launch" / file).is_file()
        assert {argument.split(":=")[0] for argument in arguments} <= known


def test_every_module_that_the_docs_run_exists():
    modules = [words[2] for words in commands() if words[:2] == ["python", "-m"]]
    own = [Path(*name.split(".")) for name in modules if name.startswith(("benchmarks", "tools", "training"))]
    assert len(own) > 5
    assert [
        path for path in own if not (CHECKOUT / path).is_dir() and not (CHECKOUT / f"{path}.py").is_file()
    ] == []


@pytest.mark.parametrize(  # test/ros runs those that are nodes
    "code",
    [code for code in blocks("python") if "rclpy" not in code and "featmatch_ros.testing" not in code],
    ids=lambda code: code.split("\n")[0][:50],
)
def test_the_python_examples_run(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, source in (("a.png", "first.png"), ("b.png", "near.png")):
        shutil.copy(GOLDEN / source, name)
    (tmp_path / "camera.yaml").write_text(
        ROS_YAML.replace("width: 320", "width: 470").replace("height: 240", "height: 300")
    )
    exec(code, {})
    assert capsys.readouterr().out


def test_links_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert len(links) > 15
    assert [target for page, target in links if not (page.parent / target).exists()] == []
