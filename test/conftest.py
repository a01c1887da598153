import logging
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "test"))  # for `support`
sys.path.append(str(CHECKOUT))  # for `benchmarks`; last, so that an installed package is the one tested

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.pop("FEATMATCH_WEIGHTS", None)
os.environ["TORCH_HOME"] = os.devnull  # the user's torch hub may hold checkpoints
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # Humble's messages always check their fields' types
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
# A shell's background job ignores Ctrl-C, and so would every process that the tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from featmatch_ros import Settings
        from featmatch_ros.runtime.loader import choose_backend

        backend, reason = choose_backend(Settings())
        if backend != "tensorrt":
            (pytest.fail if os.environ.get("FEATMATCH_REQUIRE_GPU") else pytest.skip)(f"no GPU: {reason}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """xdist cannot send the output of a test that has logged a file name which is not UTF-8."""
    report = (yield).get_result()
    report.sections = [(name, text.encode(errors="replace").decode()) for name, text in report.sections]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Tests never touch the user's cache. FEATMATCH_TEST_HOME keeps engines between runs."""
    os.environ["FEATMATCH_HOME"] = os.environ.get("FEATMATCH_TEST_HOME") or str(
        tmp_path_factory.mktemp("home")
    )


@pytest.fixture(autouse=True)
def _logs_reach_pytest():
    """Importing `launch`, as its pytest plugin does, stops every later logger from propagating."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("featmatch_ros"):
            logging.getLogger(name).propagate = True


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("FEATMATCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session", params=["cpu", pytest.param("tensorrt", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["kernels", "engines"])
def matcher_kernels(request):
    """Each of the GPU's two ways to run the matcher's layers."""
    return request.param


@pytest.fixture(scope="session")
def weights():
    folder = Path(os.environ.get("FEATMATCH_TEST_WEIGHTS") or CHECKOUT / ".run/test-weights")
    if not (folder / "superpoint_lightglue_standin.safetensors").is_file():
        pytest.skip("no test checkpoints: run ./run test-weights")
    return folder


@pytest.fixture(scope="session")
def models(weights):
    """The options that load each model."""
    stand_in = weights / "superpoint_lightglue_standin.safetensors"
    return {
        "superpoint": {"model": "superpoint", "weights": weights, "matcher_weights": stand_in},
        "aliked": {"model": "aliked", "weights": weights},
        "builtin": {"model": "builtin"},
    }


@pytest.fixture(scope="session")
def data():
    """Real recordings with ground truth, which cannot be shipped. docs/development.md has the layout."""
    folder = Path(os.environ.get("FEATMATCH_DATA") or CHECKOUT.parent / "shared/data")
    if not (folder / "sequences").is_dir():
        pytest.skip("no real camera data: set FEATMATCH_DATA")
    return folder


@pytest.fixture(scope="session")
def base(backend):
    """Loaded networks for trackers to share. On a GPU, their steps are the CUDA ones."""
    from featmatch_ros import Tracker

    with Tracker(model="builtin", backend=backend, preset="fast", max_tracks=120) as tracker:
        yield tracker


@pytest.fixture(scope="module")
def matcher(base):
    from featmatch_ros import Matcher

    with Matcher(share=base) as shared:
        yield shared


@pytest.fixture(scope="session")
def tutorial_room(tmp_path_factory):
    """What the tutorial's first command writes."""
    from support import manual

    folder = tmp_path_factory.mktemp("tutorial")
    *words, name = manual.commands([manual.TUTORIAL])[0]
    manual.run_featmatch([*words, str(folder / name)])
    return folder / name


@pytest.fixture(scope="session")
def room_bag(tmp_path_factory):
    from featmatch_ros.demo.scene_bag import write_scene_bag

    path = tmp_path_factory.mktemp("bags") / "room"
    write_scene_bag(path, 12, 320, 240)
    return path
