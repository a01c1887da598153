"""`TrackerConfig`: all of the tracker's tuning that is not a user's setting.

The kernels get each number as a macro, named by its group and field: `aligning.window` is ALIGNING_WINDOW.
The groups that compiled code reads are named tuples.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from featmatch_ros.geometry.consensus import ConsensusTuning


class FlowTuning(NamedTuple):
    """The optical flow that guides ordinary frames. Distances are pixels of a level."""

    levels: int = 4  # of the pyramid, from half size on
    window: int = 11  # its side; a kernel has a thread for each pixel, so at most 11
    iterations: int = 8  # on each level
    converged: float = 0.1  # a smaller step is the last
    damping: float = 0.25  # squared grey levels a pixel; with a weaker gradient, the guess mostly stays
    sure: float = 0.9  # the correlation from which a guess needs no coarser level
    min_correlation: float = 0.7


@dataclass(frozen=True)
class ChoiceTuning:
    """When the networks take over from optical flow."""

    enough: float = 0.7  # of the tracks in view, which flow must lead through the rejection
    stay: int = 3  # further frames that the networks lead, once it has not
    as_many: float = 0.8  # of the share that they last found in the right image, which flow must find


@dataclass(frozen=True)
class GuideTuning:
    """When and how a known motion helps the matches."""

    enough: float = 0.7  # of the tracks; when the matches lead to fewer, there is a second try
    gain: float = 0.05  # of the tracks, which that must find beyond the first
    min_matches: int = 8  # fewer may all be wrong, and the motion predicts alone
    max_roll: float = math.radians(15)  # beyond this the networks' descriptors lose matches


@dataclass(frozen=True)
class LookAlikeTuning:
    """When the expected motion, or a search along the epipolar lines, overrules the matches."""

    min_period: float = 8.0  # pixels; the alignment itself bridges less
    slipped: float = 0.2  # of the matches, which must be that far from it for a try without them
    as_many: float = 0.8  # of the matches' share of the tracks in view, which it must find elsewhere
    as_alike: float = 1.25  # times the difference between the patches that the matches leave, at most
    gain: float = 0.1  # of the tracks, which it must find beyond the matches where both agree
    probes: int = 6  # tracks that are probed for copies, where no motion would choose among those
    min_copies: int = 2  # that most must have nearby in their own image; on an epipolar line, one is enough
    rival_misfit: float = 0.3  # 1 less the correlation; a place that is more alike may be a copy
    searched: int = 48  # tracks that are compared with all their copies, if so
    copy_misfit: float = 0.1  # of a true match, at most
    told_apart: float = 2.0  # times that match's misfit, which all other copies must exceed


class PredictTuning(NamedTuple):
    """The affine fit to the matches around a track. Distances are pixels."""

    neighbours: int = 10  # matches in each point's fit
    tolerance: float = 3.0  # a match with this residual has half its weight
    initial_stretch: float = 0.3  # residual excused per pixel of distance, until the stretch is known
    ridge: float = 400.0  # pixels squared; damps a stretch that close neighbours cannot show
    max_stretch: float = 0.9  # on each entry of the motion's Jacobian
    own_match: float = 2.5  # a match that starts this near to a point is the point's own


class AlignTuning(NamedTuple):
    """Lucas-Kanade on a track's patch. Distances are pixels."""

    window: int = 17  # the side of the patch that is aligned
    core: int = 9  # that of the smaller window of the edge check
    crop: int = 28  # the window, and a margin for it to move in; at most 29
    black_level: int = 10  # grey levels added to both sides of the gain, which steadies it on dark patches
    iterations: int = 15
    converged: float = 0.02  # a smaller step is the last
    min_texture: float = 3e-4  # the smaller eigenvalue of the structure tensor, in OpenCV's units
    max_correction: float = 5.5  # from the prediction; the crop's margin
    max_residual: float = 0.4  # the mean absolute difference, as a share of the template's contrast
    max_core_shift: float = 0.7  # by which the core may move otherwise than the window, in the edge check
    max_own_gain: float = 1.25  # times the image's, or its inverse; more suggests a covered point


class RefineTuning(NamedTuple):
    """The alignment of matches, for `refine_matches`, and its second fit. Distances are pixels."""

    reach: float = 4.0  # pixels of the network's input; a point that aligns further off keeps its keypoint
    window: int = 21  # the side of the patch,
    margin: int = 5  # and by how much it may move; together at most 31 across
    iterations: int = 10
    tolerance: float = 1.5  # mean absolute residuals, at which a pixel has half its weight,
    min_tolerance: float = 0.5  # and so many grey levels more
    max_residual: float = 0.6  # that mean, as a share of the template's contrast


@dataclass(frozen=True)
class VoteTuning:
    """Which tracks define the scene's motion. Limits are multiples of the outlier threshold."""

    proven_age: int = 2  # checks that a track must have passed to vote
    min_share: float = 0.25  # of the voters, which each condition must leave, or it is dropped
    square: float = 1.5  # the side of a square that has one vote, in mean distances between tracks
    gyro_share: float = 0.55  # where more agree with the gyro, the rest are too few to mislead, and vote too
    gyro_limit: float = 3.0  # for the errors of the bias, the mounting and the clock
    resting: float = 0.5  # the flow under which a track rests in the image
    clear_majority: float = 0.6  # of the area
    behind: float = 2.0  # times the median depth and flow, from which on a track moves behind the others
    behind_share: float = 2 / 3  # of those that are so far away, which must do that
    settled_age: int = 10  # frames for which they must have been tracked, unless most tracks are new too


@dataclass(frozen=True)
class RejectTuning:
    """How the outlier threshold is widened, and how few tracks are still believed."""

    drift: float = 2.0  # thresholds allowed over the history; errors add up as the root of its four frames
    unknown_lens: float = 0.05  # of a point's motion, by which an uncalibrated lens may bend its path
    widenings: int = 2  # times that those who follow the gyro's voters join them, for a new fit
    chance: float = 0.15  # of the tracks, which may align with a covered or dark image


@dataclass(frozen=True)
class MoverTuning:
    """Rejected tracks are an object, and not mistakes, where several near one another move alike."""

    reach: float = 0.12  # of the image's diagonal
    companions: int = 3  # for a new track, the remembered points of an object count too
    alike: float = 1.0  # pixels a frame by which their flows may differ
    memory: int = 6  # frames; an object that has stopped is scene again after these
    turns: int = 3  # frames over which a known object's points are forgotten


@dataclass(frozen=True)
class RecoverTuning:
    """When lost tracks are searched for. Shares are of a frame's tracks."""

    max_frames: int = 30  # for which a lost track may still return
    sudden_loss: float = 0.4  # of those that should still be in view; it starts the search
    settled: float = 0.2  # the search ends when no more are missing
    replaces: float = 0.8  # of the held frame's established tracks, which a later one needs to replace it


@dataclass(frozen=True)
class SeedTuning:
    """The image has one square cell per track of the budget.

    A candidate costs its rank from 0 to 1, less its match's score, plus the costs here.
    """

    spacing: float = 15.0  # pixels between a new track and another, so that their windows hardly overlap
    max_spacing: float = 0.5  # cells; in a small image, the budget must still fit
    crowded: float = 0.5  # of the spacing; a track this near to an older one ends
    mover_reach: float = 0.75  # cells around a point of a moving object, in which none starts
    neighbour_cost: float = 0.6  # per track in its cell
    flow_neighbour_cost: float = 0.35  # the same where all are corners, of which even bare cells have some
    leaving_cost: float = 5.0  # at the image's edge; it falls with the logarithm of its time in view
    look_ahead: float = 20.0  # frames in view, from which on it costs nothing
    edge: float = 10.0  # pixels
    enough_keypoints: float = 2.5  # half-cells that hold one, per track; with fewer, corners are added
    corner_cost: float = -0.5  # as if each had an average match
    min_corner: float = 3e-5  # in `best_corners`' units
    noise_detail: float = 0.65  # of its most detail, which noise keeps at most as it shrinks
    noise_likeness: float = 0.35  # the correlation with the last image, from which on detail is no noise
    noise_matches: float = 0.4  # of the keypoints or the budget; with more found again, it is no noise either


@dataclass(frozen=True)
class KeyframeTuning:
    """Either limit makes the next keyframe."""

    min_shared: float = 0.7  # of the last keyframe's tracks
    max_travel: float = 0.05  # their median motion since then, as a share of the image's diagonal


@dataclass(frozen=True)
class FixedTuning:
    """What shows that resting tracks are fixed to the camera, and what follows. Distances are pixels."""

    resting: float = 1.0  # from its place in the anchor frame
    resting_share: float = 0.5  # of the tracks; fewer are left to the vote
    anchor_life: float = 2.0  # seconds over which a slow motion may add up
    pause: float = 0.3  # seconds for which tracks that have just moved may rest against the other sensors
    seen_share: float = 0.15  # of the flow that a sensor implies; tracks that show more do not miss it
    gyro_bias: float = 0.1  # rad/s that a gyro may read at rest
    gyro_patience: float = 1.5  # seconds after which a reading that has never changed is a bias too
    gyro_smoothing: float = 0.4  # seconds over which that reading is averaged
    sigmas: float = 4.0  # of the depths' noise, which their change must exceed
    exactly: float = 0.5  # within which a track must rest for its surroundings to be compared
    exact_share: float = 0.75  # of the resting tracks, which must do so
    samples: int = 32  # tracks whose surroundings are compared,
    square: int = 32  # in four squares of this side
    change: float = 1.5  # grey levels, RMS, by which a square has changed,
    noise_margin: float = 2.0  # beside so many times its noise,
    codec_margin: float = 2.0  # and beyond so many times the lower quartile of all squares' changes,
    max_artefacts: float = 4.0  # up to these grey levels
    look_period: float = 0.2  # seconds between such comparisons, after the first frames at rest
    changed_share: float = 0.25  # of those tracks,
    overlaid_share: float = 0.1  # or this, once another sensor has shown that the camera moves,
    spread: float = 0.5  # or if they spread so far over a view of dots:
    dot_radius: int = 6  # spots that end within this,
    dot_height: float = 10.0  # and are so many grey levels above what is there
    strikes: int = 3  # frames with evidence, from which on tracks end
    doubt: float = 0.5  # seconds after the first evidence; each further one doubles them,
    max_doubt: float = 10.0  # up to these
    overlay: float = 5.0  # seconds of doubt without any tracks, after the scene has passed under a pattern
    travel: float = 4.0  # that a track must move in doubt
    mask_radius: int = 8  # around a fixed point; half the alignment's window
    mask_life: float = 1.0  # seconds until what is masked gets another try


@dataclass(frozen=True)
class LagTuning:
    """What shows that a fixed pattern holds tracks back. Distances are pixels."""

    first_frames: int = 3  # of a stream, which are all looked at, as those in doubt are
    period: float = 0.4  # seconds between other looks
    reach: float = 8.0  # where most tracks go further than this, those that stay are outliers
    light: int = 9  # the side, at half the size, of what counts as light rather than as scene
    least: float = 0.25  # by which the surroundings must have gone further than the track,
    parallax: float = 0.2  # and by this share of their way, which their depths may account for,
    sigmas: float = 4.0  # and by so many times the noise
    spot: float = 7.0  # the detail that the filter takes from under such a track, per what it leaves
    share: float = 0.125  # of the tracks; among near posts more may lag, but not on spots
    memory: float = 5.0  # seconds after that for which lagging tracks need not be on spots


@dataclass(frozen=True)
class EmitterTuning:
    """What makes an image a lit one."""

    min_side: int = 100  # pixels, of an image that is worth a look
    patch_side: int = 74  # with a border of five pixels
    dot_height: int = 10  # grey levels above all that is around it
    dots_per_patch: int = 3  # in half of the patches,
    rise: float = 2.0  # beyond so many times those of the last dark image
    max_gain: float = 2.0  # of the brightness since that; more is a change of light
    max_run: int = 3  # lit or dark images in a row, as when frames are dropped


@dataclass(frozen=True)
class StereoTuning:
    """What gives a depth, and what shows that the cameras are swapped. Distances are pixels."""

    min_disparity: float = 0.5  # under this a point is matched, but too far for a depth
    healthy_share: float = 0.3  # of the tracks; when more have a depth, the cameras are the right way round
    min_matches: int = 12
    keypoint_error: float = 2.0  # by which a keypoint may miss its line, and a disparity must exceed 0
    max_pitch: float = math.radians(1)  # by which a right camera that is merely bent may miss all its lines
    clear_majority: float = 3.0  # times as many matches must fit the swapped pair


@dataclass(frozen=True)
class TrackerConfig:
    """Both backends follow it. The kernels are compiled once for each."""

    flow: FlowTuning = field(default_factory=FlowTuning)
    choosing: ChoiceTuning = ChoiceTuning()
    guiding: GuideTuning = GuideTuning()
    look_alikes: LookAlikeTuning = LookAlikeTuning()
    predicting: PredictTuning = field(default_factory=PredictTuning)
    aligning: AlignTuning = field(default_factory=AlignTuning)
    refining: RefineTuning = field(default_factory=RefineTuning)
    voting: VoteTuning = VoteTuning()
    consensus: ConsensusTuning = field(default_factory=ConsensusTuning)
    rejecting: RejectTuning = RejectTuning()
    movers: MoverTuning = MoverTuning()
    recovery: RecoverTuning = RecoverTuning()
    seeding: SeedTuning = SeedTuning()
    keyframe: KeyframeTuning = KeyframeTuning()
    stereo: StereoTuning = StereoTuning()
    fixed: FixedTuning = FixedTuning()
    lag: LagTuning = LagTuning()
    emitter: EmitterTuning = EmitterTuning()
