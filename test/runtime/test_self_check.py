from contextlib import closing

from featmatch_ros import Settings
from featmatch_ros.runtime.loader import open_pipeline


def test_a_handful_of_keypoints_is_not_taken_for_a_fault(backend):
    settings = Settings(model="builtin", backend=backend, preset="fast", max_keypoints=16, max_side=1280)
    with closing(open_pipeline(settings, build=True).pipeline) as pipeline:
        assert pipeline.max_keypoints == 16
