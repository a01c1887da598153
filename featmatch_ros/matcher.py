"""`Matcher`: two images, or a stream of them, in; matches out."""

import logging
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.keywords import Keywords
from featmatch_ros.matching.features import Features, checked, require_extractor
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import NetworkUser, View, serialised
from featmatch_ros.matching.roll import Turn, at_best_roll, confident_count
from featmatch_ros.runtime.driver.foreign import adopted
from featmatch_ros.runtime.pipeline import Source, host_grey
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.sensors.grey import GreyConverter, undone_if_refused
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.tracking.backend import Backend
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.cuda.backend import CudaBackend
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.refine import start_refining
from featmatch_ros.tracking.state import Picture
from featmatch_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)


class Matcher(NetworkUser):
    """Takes the fields of `Settings` as keywords. Colour images are BGR, as OpenCV reads them.

    with Matcher(model="builtin") as matcher:
        result = matcher.match(image0, image1)
    """

    _keeps_images = True

    def __init__(
        self, *, share: NetworkUser | None = None, private_context: bool = False, **options: Unpack[Keywords]
    ) -> None:
        super().__init__(share, private_context, **options)
        self._previous: View | None = None
        self._to_grey = GreyConverter(self.settings.bit_depth)
        self._has_warned_of_weights = False
        self._config = share.config if isinstance(share, Tracker) else TrackerConfig()
        self._pictures: dict[View, Picture] = {}  # of the views whose matches can be refined
        if self.settings.refine_matches:
            _ = self._backend  # a GPU compiles its kernels now, and not at the first image

    @cached_property
    def _backend(self) -> Backend:
        return self._networks.attached(CudaBackend, self._config) or CpuBackend()

    def _view_masks(self) -> list[np.ndarray | None]:
        return [self._mask] * 3  # the image pushed last, and a pair

    def _spare(self) -> list[View]:
        return [view for view in self._claim_views() if view is not self._previous]

    def accept(self, features: Features) -> Features:
        """A checked copy of stored features, or an error that says why this matcher cannot match them."""
        require_extractor(features.extractor, self.extractor)
        features = checked(features)
        if features.descriptors is None:
            raise InputError(
                "the features have no descriptors: ask for descriptors=True, or set publish_descriptors"
            )
        if (size := features.descriptors.shape[1]) != self.descriptor_size:
            raise InputError(
                f"the features' descriptors have {size} numbers, "
                f"but those of the extractor {self.extractor} have {self.descriptor_size}"
            )
        if ":" not in features.extractor and not self._has_warned_of_weights:
            self._has_warned_of_weights = True
            log.warning("features that do not name their weights are taken to come from %s", self.extractor)
        return features

    def _pixels(self, image: ImageLike, converter: GreyConverter | None = None) -> Source:
        """Without a stream's `converter`, the image stands by itself."""
        image = adopted(image)
        if isinstance(image, DeviceImage) and self._networks.can_read(image):
            return image
        return (converter or GreyConverter(self.settings.bit_depth)).pixels(image)

    def _read(self, source: ImageLike | Features) -> Source | Features:
        if isinstance(source, Features):
            return self.accept(source)
        return self._pixels(source)

    def _load(self, view: View, source: Source | Features, turn: Turn | None = None) -> None:
        self._pictures.pop(view, None)
        if isinstance(source, Features):
            self._networks.fill(view, source)
            return
        self._networks.set_mask(view, turn.mask(self._mask) if turn else self._mask)
        pixels = turn.image(host_grey(source)) if turn else source
        self._networks.extract(view, pixels)
        if self.settings.refine_matches:
            on_host = isinstance(self._backend, CpuBackend)  # a GPU has the image in the slot
            grey = host_grey(pixels).copy() if on_host else partial(self._networks.own_grey, view, pixels)
            self._pictures[view] = Picture(grey, view.slot)

    def _match(self, first: View, second: View, descriptors: bool) -> Matches:
        if first not in self._pictures or second not in self._pictures:
            return self._networks.match(first, second, descriptors)
        matching = self._networks.start_match(first, second, descriptors)
        pictures = self._pictures[first], self._pictures[second]
        return start_refining(
            self._backend, self._config, self.settings, pictures, second.size, Guide(matching)
        )()

    @serialised
    def extract(self, image: ImageLike, descriptors: bool = True) -> Features:
        """One image's keypoints. The stream of `push` is left as it is."""
        view = self._spare()[0]
        self._load(view, self._pixels(image))
        return self._networks.features(view, descriptors)

    @serialised
    def match(
        self,
        image0: ImageLike | Features,
        image1: ImageLike | Features,
        descriptors: bool = False,
        *,
        any_roll: bool = True,
    ) -> Matches:
        """Match two images of any sizes, or their `Features`. The stream of `push` is left as it is.

        With `any_roll`, a pair that does not match upright is tried with one image turned: image 1, unless
        that is `Features`. Its features are then those of the turned image, in the source's pixels.
        """
        views = self._spare()[:2]
        sources = []
        for view, image in zip(views, (image0, image1), strict=True):
            sources.append(self._read(image))
            self._load(view, sources[-1])
        side = 0 if isinstance(sources[1], Features) else 1
        size = views[side].size

        def attempt(roll: float) -> tuple[Matches, Matches]:
            turn = Turn(size, -roll if side else roll) if roll else None
            if turn:
                self._load(views[side], sources[side], turn)
            matches = self._match(views[0], views[1], descriptors)
            matches = turn.back(matches, side) if turn else matches
            return matches, matches

        can_turn = any_roll and not isinstance(sources[side], Features)
        return at_best_roll(attempt) if can_turn else attempt(0)[1]

    @serialised
    def match_chosen(
        self,
        query: ImageLike | Features,
        choose: Callable[[np.ndarray], dict[K, Features]],
        verify: Callable[[Matches], Matches | None],
        any_roll: bool = True,
    ) -> dict[K, Matches]:
        """For `Places`: the query is image 1 for all that its descriptors `choose`. Gives the verified ones.

        Those are not checked again, so they must come from `accept` or `extract`. On a GPU, `verify` gets
        each result while the next is being matched. With `any_roll`, a query image is turned as in `match`.
        """
        first, second, *_ = self._spare()
        source = self._read(query)
        self._load(second, source)
        size = second.size

        def attempt(roll: float) -> tuple[Matches, dict[K, Matches]]:
            turn = Turn(size, -roll) if roll else None
            if turn:
                self._load(second, source, turn)
            descriptors = (
                source.descriptors if isinstance(source, Features) else self._networks.descriptors(second)
            )
            assert descriptors is not None
            tried, passed = [], {}
            for key, found in self._match_each(first, choose(descriptors), second):
                tried.append(turn.back(found, 1) if turn else found)
                if kept := verify(tried[-1]):
                    passed[key] = kept
            return max(tried, key=confident_count) if tried else self._no_matches(second), passed

        can_turn = any_roll and not isinstance(source, Features)
        return at_best_roll(attempt) if can_turn else attempt(0)[1]

    def _match_each(
        self, first: View, stored: dict[K, Features], second: View
    ) -> Iterator[tuple[K, Matches]]:
        """Gives each one's matches once the next has been started."""
        last = None
        for key, features in stored.items():
            self._networks.fill(first, features)
            matching = self._networks.start_match(first, second)
            if last:
                yield last
            last = key, matching.result()
        if last:
            yield last

    def _no_matches(self, view: View, descriptors: bool = False) -> Matches:
        return Matches.none(self._networks.features(view, descriptors))

    @serialised
    def push(self, image: ImageLike, descriptors: bool = False) -> Matches:
        """Match against the image pushed before. A change of size starts a new stream."""
        previous = self._previous
        current = self._spare()[0]
        with undone_if_refused(self._to_grey):
            self._load(current, self._pixels(image, self._to_grey))
        self._previous = current
        if previous is None or previous.size != current.size:
            return self._no_matches(current, descriptors)
        return self._match(previous, current, descriptors)

    @serialised
    def reset(self) -> None:
        """Forget the image pushed before."""
        self._previous = None
        self._pictures.clear()
        self._to_grey = GreyConverter(self.settings.bit_depth)
