"""The loaded extractor and matcher, which any number of cameras can share."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial, wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.keywords import Keywords
from featmatch_ros.matching.features import Features
from featmatch_ros.matching.matches import Matches
from featmatch_ros.models.zoo import extractor_identity, matcher_identity
from featmatch_ros.pictures import read_picture
from featmatch_ros.runtime.driver.cuda import context_restored
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.forks import ForkSafeLock
from featmatch_ros.runtime.gpu.matcher import PendingMatch
from featmatch_ros.runtime.gpu.pipeline import GpuPipeline
from featmatch_ros.runtime.loader import open_pipeline
from featmatch_ros.runtime.pipeline import Assignment, Pipeline, Slot, Source
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.sensors.grey import is_flat, to_grey
from featmatch_ros.settings import Settings

U = TypeVar("U", bound="NetworkUser")
P = ParamSpec("P")
R = TypeVar("R")
H = TypeVar("H", bound=Hashable)


@dataclass(eq=False)
class View:
    """One image whose features the pipeline holds. Extracting into it replaces them."""

    slot: Slot
    mask: np.ndarray | None
    size: tuple[int, int] = (0, 0)
    features: Features | None = None  # fetched from the slot when first needed


class Matching:
    """Matches that may still be on their way. Get the `result` before the networks are given other work."""

    def __init__(
        self, first: View, second: View, wait: Callable[[], Matches], pending: PendingMatch | None
    ) -> None:
        self.first = first
        self.second = second
        self.pending = pending  # where a GPU leaves them, for kernels that follow it there
        self._wait = wait
        self._result: Matches | None = None

    def result(self) -> Matches:
        """What `Networks.match` gives. Only the first call waits."""
        if self._result is None:
            self._result = self._wait()
        return self._result


class Networks:
    """Use it inside `turn`, as the `serialised` methods of its users do."""

    def __init__(self, settings: Settings, private_context: bool) -> None:
        pipeline, self.model, self.settings = open_pipeline(settings, private_context=private_context)
        self._opened: Pipeline | None = pipeline
        self.backend = pipeline.backend
        self.descriptor_size = pipeline.descriptor_size
        self.extractor = extractor_identity(self.model, self.settings)
        self.matcher = matcher_identity(self.model, self.settings)
        self._turns = ForkSafeLock()
        self._outstanding: Callable[[], None] | None = None  # which any turn must settle
        self._left: dict[object, Callable[[], None]] = {}  # by the user whose next turn must

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for any other thread's turn, and settle the work that earlier turns have left.

        Afterwards, this thread has its own CUDA context back.
        """
        with self._turns.lock, context_restored(self.backend == "tensorrt"):
            self._settle(None)
            yield

    def _settle(self, user: object) -> None:
        if settle := self._outstanding:
            self._outstanding = None
            settle()
        if settle := self._left.pop(user, None):
            settle()

    def leave(self, settle: Callable[[], None], user: object = None) -> None:
        """Let this turn's work run on after it. The next turn begins with `settle`, whoever takes it.

        Work that has not started the networks names its `user`, and waits for that one's turn, or their end.
        """
        if user is None:
            self._outstanding = settle
        else:
            self._left[user] = settle

    def _settle_all(self) -> None:
        while self._left:
            self._left.pop(next(iter(self._left)))()

    def require_open(self) -> None:
        """Refuse to go on with networks that have been closed, and their device with them."""
        _ = self._pipeline

    @property
    def _pipeline(self) -> Pipeline:
        if self._opened is None:
            raise InputError("this matcher is closed")
        if self._turns.is_orphaned:
            raise InputError(
                "another thread was using this matcher at the fork: open a new one, or use spawn"
            )
        return self._opened

    def configure(self, **options: Unpack[Keywords]) -> None:
        """Change live options. The others are fixed when the networks load."""
        changed = self.settings.updated(options)
        for spec in fields(changed):
            if not spec.metadata["live"] and getattr(changed, spec.name) != getattr(self.settings, spec.name):
                raise InputError(f"{spec.name} cannot change while the networks are loaded")
        self._settle_all()
        self.settings = changed

    def attached(self, make: Callable[[Device, H], R], config: H) -> R | None:
        """`GpuPipeline.attached`; None unless features stay on a GPU."""
        pipeline = self._pipeline
        with self.turn():
            return pipeline.attached(make, config) if isinstance(pipeline, GpuPipeline) else None

    def new_view(self, mask: np.ndarray | None, keeps_image: bool) -> View:
        """A place for one image's features, which has no keypoints where the `mask` is 0.

        If it `keeps_image`, that stays on the GPU too, for the kernels that refine matches.
        """
        pipeline = self._pipeline
        return View(
            pipeline.new_slot(mask, keeps_image=keeps_image and isinstance(pipeline, GpuPipeline)), mask
        )

    def free_view(self, view: View) -> None:
        """Give its memory back. Closing the networks does that for every view."""
        if self._opened:
            self._opened.free_slot(view.slot)

    def can_read(self, image: DeviceImage) -> bool:
        """Whether `extract` takes this image where it is."""
        return self._pipeline.can_read(image)

    def extract(self, view: View, grey: Source) -> None:
        """Returns at once on a GPU; `features` and `match` wait as they must."""
        self._pipeline.extract(view.slot, grey, self._threshold(view, grey))
        view.size = grey.shape[1], grey.shape[0]
        view.features = None

    def _threshold(self, view: View, grey: Source) -> float:
        """The lowest score of a keypoint in this image, which must fit the view's mask."""
        height, width = grey.shape
        if view.mask is not None and view.mask.shape != grey.shape:
            raise InputError(
                f"the mask is {view.mask.shape[1]}x{view.mask.shape[0]}, but the image is {width}x{height}"
            )
        # The networks see corners where a flat image meets their own zero padding.
        is_known_flat = not isinstance(grey, DeviceImage) and is_flat(grey)  # a GPU judges its own
        return np.inf if is_known_flat else self.settings.keypoint_threshold

    def own_grey(self, view: View, pixels: Source) -> np.ndarray:
        """A copy of the image just extracted into a view. Colour comes as the GPU has converted it."""
        if isinstance(pixels, np.ndarray):
            return pixels.copy()
        grey = self._pipeline.image(view.slot)
        assert grey is not None  # only a view that keeps its image on a GPU is asked
        return grey

    def fill(self, view: View, features: Features) -> None:
        """Put checked features, with descriptors, in the view: the best `max_keypoints` of them."""
        assert features.descriptors is not None
        size = features.width, features.height
        self._pipeline.fill(view.slot, size, features.keypoints, features.scores, features.descriptors)
        kept = slice(self._pipeline.max_keypoints)
        view.size = size
        view.features = Features(
            *size, features.keypoints[kept], features.scores[kept], None, features.extractor
        )

    def set_mask(self, view: View, mask: np.ndarray | None) -> None:
        """From its next extraction on, the view has no keypoints where the `mask` is 0."""
        if mask is not view.mask:
            self._pipeline.set_mask(view.slot, mask)
            view.mask = mask

    def features(self, view: View, descriptors: bool = False) -> Features:
        """The view's features in host memory: copies, which the caller may change."""
        if view.features is None:
            view.features = Features(*view.size, *self._pipeline.keypoints(view.slot), None, self.extractor)
        if descriptors and view.features.descriptors is None:
            view.features = replace(view.features, descriptors=self._pipeline.descriptors(view.slot))
        held = view.features
        copied = None if held.descriptors is None else held.descriptors.copy()
        return Features(*view.size, held.keypoints.copy(), held.scores.copy(), copied, held.extractor)

    def descriptors(self, view: View) -> np.ndarray:
        """The view's descriptors [N, D] alone. They are not kept, so no result has to copy them."""
        return self._pipeline.descriptors(view.slot)

    def match(self, first: View, second: View, descriptors: bool = False) -> Matches:
        """The mutual nearest neighbours whose score is above `match_threshold`."""
        # Those that are at hand are copied while the GPU works.
        known = self.features(first) if first.features is not None and not descriptors else None
        return self._matches(first, second, self._pipeline.match(first.slot, second.slot), descriptors, known)

    def start_match(self, first: View, second: View, descriptors: bool = False) -> Matching:
        """`match`, which a GPU starts on now."""
        pipeline = self._pipeline
        pending = pipeline.start_match(first.slot, second.slot) if isinstance(pipeline, GpuPipeline) else None
        return Matching(
            first, second, partial(self._finish_match, first, second, pending, descriptors), pending
        )

    def _finish_match(
        self, first: View, second: View, pending: PendingMatch | None, descriptors: bool
    ) -> Matches:
        if pending is None:
            return self.match(first, second, descriptors)
        return self._matches(first, second, pending.result(), descriptors)

    def _matches(
        self,
        first: View,
        second: View,
        assignment: Assignment,
        descriptors: bool,
        known: Features | None = None,
    ) -> Matches:
        matches, scores, layers = assignment
        (kept,) = ((scores > self.settings.match_threshold) & (matches >= 0)).nonzero()
        pairs = np.empty((len(kept), 2), np.int32)
        pairs[:, 0] = kept
        pairs[:, 1] = matches[kept]
        reference = self.features(first, descriptors) if known is None else known
        return Matches(reference, self.features(second, descriptors), pairs, scores[kept], layers)

    def close(self) -> None:
        """Free the engines. Closing twice is harmless."""
        self._settle_all()
        pipeline, self._opened = self._opened, None
        if pipeline:
            pipeline.close()


def read_mask(path: str) -> np.ndarray | None:
    """The mask that the `mask` option names: 0 where no keypoint may be, and 1 elsewhere."""
    if not path:
        return None
    grey = to_grey(read_picture(Path(path).expanduser()))
    if not grey.any():
        raise InputError(f"the mask {path} is all black, which would leave no keypoints")
    # Half the peak, so that masks of 0 and 1 work, and so do the soft edges of a JPEG.
    return (grey > grey.max() // 2).astype(np.uint8)


def serialised(method: Callable[Concatenate[U, P], R]) -> Callable[Concatenate[U, P], R]:
    """Makes a method of a `NetworkUser` run in one turn of its networks."""

    @wraps(method)
    def in_turn(self: U, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        networks = self._networks  # as in `turn`, whose generator would cost a frame 20 microseconds
        with networks._turns.lock, context_restored(networks.backend == "tensorrt"):
            networks._settle(self)
            return method(self, *arguments, **keywords)

    return in_turn


class NetworkUser:
    """What `Matcher` and `Tracker` have in common.

    With `share`, it uses another's engines. `private_context` is for a program in which nothing else uses
    CUDA: on TensorRT-RTX the engines get a context of their own, and closing frees all that they left in it.
    """

    _keeps_images = False

    def __init__(
        self, share: "NetworkUser | None" = None, private_context: bool = False, **options: Unpack[Keywords]
    ) -> None:
        settings = (share.settings if share else Settings()).updated(options)
        if share and (own := options.keys() - {"mask"}):
            raise InputError(f"with share, only the mask may be given, not {', '.join(sorted(own))}")
        self._mask = read_mask(settings.mask)
        self._owns_networks = share is None
        self._networks: Networks = share._networks if share else Networks(settings, private_context)
        self._views: list[View] = []
        with self._networks.turn():
            self._claim_views()

    def _view_masks(self) -> list[np.ndarray | None]:
        """The mask of each view that it needs."""
        raise NotImplementedError

    def _claim_views(self) -> list[View]:
        """Its views. One that shares engines may be used after `close`, and then claims new ones."""
        if not self._views:
            self._views = [self._networks.new_view(mask, self._keeps_images) for mask in self._view_masks()]
        return self._views

    def reset(self) -> None:
        """Start anew with the next image."""
        raise NotImplementedError

    @property
    def model(self) -> str:
        """The name of the model in use, with `auto` resolved."""
        return self._networks.model

    @property
    def extractor(self) -> str:
        """The extractor's identity, which its `Features` carry: "model:digest of its weights"."""
        return self._networks.extractor

    @property
    def digests(self) -> dict[str, str]:
        """The identities of the loaded weights, under "extractor" and "matcher"."""
        return {"extractor": self._networks.extractor, "matcher": self._networks.matcher}

    @property
    def backend(self) -> str:
        """`tensorrt` or `cpu`."""
        return self._networks.backend

    @property
    def descriptor_size(self) -> int:
        """The numbers in one descriptor."""
        return self._networks.descriptor_size

    @property
    def settings(self) -> Settings:
        """The options in force, with the preset filled in."""
        return self._networks.settings

    @serialised
    def configure(self, **options: Unpack[Keywords]) -> None:
        """Change thresholds and the other live options, for everything that shares the engines."""
        self._networks.configure(**options)

    @serialised
    def close(self) -> None:
        """Free its features, and the engines unless they belong to another."""
        if self._owns_networks:
            self._networks.close()
        elif self._views:
            self.reset()
            while self._views:
                self._networks.free_view(self._views.pop())

    def __enter__(self: U) -> U:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
