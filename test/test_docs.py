"""The manual's commands, code, tables and links are true."""

import re
from pathlib import Path

import pytest

from featmatch_ros.ros.node_settings import MatcherSettings, OdometrySettings
from featmatch_ros.settings import option_specs
from support import manual
from tools import write_requirements
from tools.write_reference import CHECKOUT, generated

PAGES = [
    *sorted(CHECKOUT.glob("*.md")),
    *sorted(CHECKOUT.glob("docs/*.md")),
    CHECKOUT / "engines/builtin/README.md",
]
LAUNCH_ONLY = (
    "image camera_info right_image right_camera_info depth imu mask_topic "
    "wheel_odom odom_topic tf_topic tf_static_topic namespace params_file respawn driver"
).split()


def test_the_parameter_tables_and_the_config_file_are_current():
    for path, text in generated().items():
        assert path.read_text() == text, "run: ./run python -m tools.write_reference"


def test_requirements_txt_is_current():
    written = (CHECKOUT / "requirements.txt").read_text()
    assert written == write_requirements.generated(), "run: ./run python -m tools.write_requirements"


def test_pre_commit_runs_the_ruff_that_the_tests_run():
    hooks, tools = (
        set(re.findall(r"ruff==[\d.]+", (CHECKOUT / name).read_text()))
        for name in (".pre-commit-config.yaml", "tools/environment/test.txt")
    )
    assert hooks == tools != set()


def test_every_featmatch_command_parses():
    assert len(manual.parsed_featmatch_commands(PAGES)) > 10


def test_every_launch_command_names_a_real_file_and_real_arguments():
    known = {*LAUNCH_ONLY, *option_specs(MatcherSettings), *option_specs(OdometrySettings)}
    found = manual.launch_commands(PAGES)
    assert len(found) > 3
    for file, arguments in found:
        assert (CHECKOUT / "launch" / file).is_file()
        assert arguments <= known


def test_every_module_that_the_docs_run_exists():
    modules = [words[2] for words in manual.commands(PAGES) if words[:2] == ["python", "-m"]]
    own = [Path(*name.split(".")) for name in modules if name.startswith(("benchmarks", "tools", "training"))]
    assert len(own) > 5
    assert [
        path for path in own if not (CHECKOUT / path).is_dir() and not (CHECKOUT / f"{path}.py").is_file()
    ] == []


# test/ros runs those that are nodes, and test_task_pages.py the tutorial's.
@pytest.mark.parametrize(
    "code",
    manual.programs(page for page in PAGES if page != manual.TUTORIAL),
    ids=lambda code: code.split("\n")[0][:50],
)
def test_the_python_examples_run(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manual.write_example_files(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


def anchors(page):
    """Those that GitHub gives its headings."""
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)
    }


def test_links_lead_to_files_and_headings_and_the_readme_to_every_page():
    links = [
        (page, (page.parent / (file or page.name)).resolve(), anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 100
    assert [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []
    assert set(CHECKOUT.glob("docs/*.md")) <= {target for page, target, _ in links if page == manual.README}
