from featmatch_ros import Tracker
from featmatch_ros.tracking.cpu.steps import NumpySteps
from featmatch_ros.tracking.cuda.compared_steps import ComparedSteps
from support.images import room


class Misplacing(NumpySteps):
    def locate(self, *arguments):
        located = super().locate(*arguments)
        return located._replace(points=located.points + 0.25)


def test_only_the_step_that_differs_from_the_oracle_is_blamed(base):
    with Tracker(share=base) as tracker:
        tracker._graphs = None
        tracker._steps = compared = ComparedSteps(Misplacing())
        for seconds in (0, 0.05):
            tracker.update(room(seconds=seconds))
    assert max(compared.shares.pop("locate")) < 0.3
    assert compared.shares == {"reject": [1], "seed": [1, 1]}
