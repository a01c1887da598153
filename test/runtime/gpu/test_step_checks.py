"""The report's checks pass FP16's rounding, and name the step that is wrong."""

from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import Settings
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.kernel import signatures
from featmatch_ros.runtime.gpu import step_checks
from featmatch_ros.runtime.gpu.kernels.program import kernel_program
from featmatch_ros.runtime.gpu.lightglue.program import choose_tiling, layer_program
from featmatch_ros.runtime.host.networks import network_input
from featmatch_ros.runtime.host.selection import select
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.loader import open_unchecked
from featmatch_ros.runtime.parts import matcher_parts
from featmatch_ros.runtime.pipeline import Assignment, Fit
from support.images import room

SETTINGS = Settings(model="builtin", max_keypoints=64, layers=2).with_preset(on_gpu=True)
FIT = Fit.within(96, 80, 96, 1)


@pytest.fixture(scope="module")
def model():
    return Model(SETTINGS)


@pytest.fixture(scope="module")
def extracted(model):
    """What a GPU would hold, from its own FP16 graphs."""
    extractor = model.extractor
    tensors = {"image": network_input(room(96, 80), FIT)}
    tensors["stem"] = step_checks.stem_on_host(extractor.stem, tensors["image"]).astype(np.float16)
    tensors |= CpuSession(extractor.dense(True))(tensors)
    tensors |= CpuSession(extractor.dense(False))(tensors)  # for our kernels, which finish the heads
    detection = extractor.detection
    tensors["keypoints"], _ = select(
        tensors["scores"][0, 0], (96, 80), detection, detection.threshold, 64, None
    )
    return tensors | CpuSession(extractor.describe(True))(tensors)


def failures(checks):
    return [check.step for check in checks if not check.passed]


@pytest.mark.parametrize(
    ("spoilt", "blamed"),
    [
        ("", None),
        ("stem", "stem"),
        ("keypoints", "select_top_k"),
        ("descriptors", "sample_cells"),
    ],
)
def test_the_first_wrong_step_of_an_extraction_is_named(model, extracted, spoilt, blamed):
    tensors = {name: array * 0.8 if name == spoilt else array for name, array in extracted.items()}
    count = len(tensors["keypoints"])
    failed = failures(step_checks.check_extraction(model, SETTINGS, room(96, 80), FIT, tensors, count))
    assert blamed in failed[0] if blamed else not failed


def test_a_wrong_dense_engine_is_named(model, extracted):
    tensors = extracted | {"vectors": extracted["vectors"][..., ::-1]}
    failed = failures(step_checks.check_extraction(model, SETTINGS, room(96, 80), FIT, tensors, 64))
    assert failed[0] == "engine builtin-dense"


def test_a_wrong_stage_and_a_wrong_assignment_are_named(model, extracted):
    tensors = {name: np.stack([extracted[name]] * 2) for name in ("keypoints", "descriptors")}
    tensors |= {"valid": np.ones(tensors["keypoints"].shape[:2]), "sizes": np.array([[96, 80]] * 2)}
    parts = matcher_parts(model, SETTINGS)
    first = tensors | CpuSession(parts.stages[1].graph(True))(tensors)
    second = first | CpuSession(parts.stages[2].graph(True))(first | {"state": first["next_state"]})
    assert not failures(step_checks.check_layers(model, SETTINGS, {1: first, 2: second}))
    broken = second | {"projected": second["projected"] * np.nan}
    (failed,) = failures(step_checks.check_layers(model, SETTINGS, {1: first, 2: broken}))
    assert "layers2to2" in failed

    matches, scores = CpuSession(parts.assignment.graph(False))(second).values()
    for found, passes in ((matches, True), (np.roll(matches, 1), False)):
        assert (
            step_checks.check_assignment(model, SETTINGS, second, Assignment(found, scores, 2)).passed
            == passes
        )


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["builtin", "superpoint", "aliked"])
def test_every_step_on_the_gpu_gives_the_hosts_answer(name, matcher_kernels, request):
    options = {"model": name} if name == "builtin" else request.getfixturevalue("models")[name]
    options = options | {"early_exit": name != "superpoint", "matcher_kernels": matcher_kernels}
    settings = Settings().updated(options).with_preset(on_gpu=True)
    model = Model(settings)
    with closing(open_unchecked(model, settings)) as pipeline:
        checks = list(step_checks.check_steps(pipeline, model, settings))
    print(*checks, sep="\n")
    assert not failures(checks)
    kernels = set(signatures(kernel_program(model.extractor, settings.max_keypoints)))
    assert matcher_kernels or not pipeline.matches_by_kernels
    if pipeline.matches_by_kernels:
        kernels.remove("stack_pair")
        kernels.update(signatures(layer_program(model.matcher, 64, choose_tiling(64, 16))))
    assert [kernel for kernel in kernels if not any(kernel in check.step for check in checks)] == []
