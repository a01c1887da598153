"""A `Locator` on poses alone: a drifting odometry, and views that show every place that looks the same."""

import numpy as np

from featmatch_ros.geometry.se3 import inverse, perturbed
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import PoseGraph
from featmatch_ros.places.history import History
from featmatch_ros.places.locator import Locator
from featmatch_ros.places.search import Sighting
from featmatch_ros.places.spacing import steps_of
from featmatch_ros.places.survey import NOVEL

DEPTH = 4.0
STRIDE = 0.8  # metres between views
LINK_SIGMAS = np.repeat([0.01, 0.002], 3)
STEP_SIGMAS = np.repeat([0.003, 0.001], 3)


class View:
    def __init__(self, robot, waypoint, seen):
        self.waypoint, self.depth, self._random = waypoint, DEPTH, robot.random
        self._coverage, self._sigmas = robot.coverage, robot.link_sigmas
        motions = {node: inverse(pose) @ seen for node, pose in robot.looks.items()}
        motions = {} if robot.is_blind else motions
        self._shown = {node: each for node, each in motions.items() if np.abs(each[:3, 3]).max() < 2}

    def similar(self):
        return iter(sorted(self._shown, key=lambda node: steps_of(self._shown[node], DEPTH)))

    def measure(self, node):
        if node not in self._shown or steps_of(self._shown[node], DEPTH) > 2.2:
            return None
        noisy = perturbed(self._shown[node], self._random.normal(0, self._sigmas / 2))
        return Sighting(UncertainPose(noisy, np.diag(self._sigmas**2)), self._coverage)


class Robot:
    """`alias` gives the pose that a true one looks like. The odometry claims `doubt` times its errors."""

    def __init__(self, route, alias=lambda pose: pose, doubt=2.0, drift=1.0, seed=0):
        self.route, self.alias, self.doubt, self.drift = route, alias, doubt, drift
        self.random = np.random.default_rng(seed)
        self.graph, self.history = PoseGraph(), History(None)
        self.looks, self.run, self.stamp_ns, self.truth = {}, 0, 0, {}
        self.blinks, self.coverage, self.link_sigmas = 0, 1.0, LINK_SIGMAS
        self.is_blind = False  # it recognises nothing
        self.restart(0.0)

    def restart(self, metres):
        """A new run. The first one's frame is the route's."""
        self.metres, self.run, self.segment = metres, self.run + 1, 0
        self.travel = UncertainPose(self.route.pose(0))
        self.locator = Locator(self.graph)

    def carry(self, metres, is_noticed=True):
        self.metres = metres
        self.segment += is_noticed
        self.blinks += 1

    @property
    def waypoint(self):
        return Waypoint(
            self.stamp_ns, self.travel.transform, self.travel, self.run, self.segment, blinks=self.blinks
        )

    def drive(self, metres, stride=STRIDE, is_blind=False):
        """Gives the distance from the truth at each view; NaN while it is not located."""
        errors, self.is_blind = [], is_blind
        for _ in range(round(metres / stride)):
            errors.append(self.look())
            step = inverse(self.route.pose(self.metres)) @ self.route.pose(self.metres + stride)
            sigmas = STEP_SIGMAS * self.drift * (stride / STRIDE) ** 0.5
            noisy = perturbed(step, self.random.normal(0, sigmas))
            self.travel = self.travel.then(UncertainPose(noisy, np.diag((self.doubt * sigmas) ** 2)))
            self.metres += stride
        return np.array(errors)

    def look(self):
        self.stamp_ns += 10**9 // 2
        locator, true = self.locator, self.route.pose(self.metres)
        self.truth[self.stamp_ns] = true
        self.history.add_frame(self.waypoint)
        locator.look(View(self, self.waypoint, self.alias(true)))
        is_settled = not locator.is_undecided and (locator.tie or not self.looks)
        if locator.best_guess:
            self.history.add_tie(locator.best_guess)
        if locator.extend and is_settled and locator.novelty > NOVEL:
            self.looks[locator.add_place(self.waypoint, DEPTH)] = self.alias(true)
            self.history.add_tie(locator.tie)
        return np.linalg.norm((locator.tie.pose(self.graph) - true)[:3, 3]) if locator.tie else np.nan

    def path_errors(self):
        """Those of the corrected path."""
        self.graph.fit()
        stamps, poses = self.history.trajectory(self.graph)
        return np.linalg.norm((poses - [self.truth[stamp] for stamp in stamps])[:, :3, 3], axis=1)
