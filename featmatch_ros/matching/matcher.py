"""`Matcher`: two images, or a stream of them, in; matches out."""

import logging
from collections.abc import Callable

import numpy as np
from typing_extensions import Unpack

from featmatch_ros.errors import InputError
from featmatch_ros.keywords import Keywords
from featmatch_ros.matching.features import Features, checked, require_extractor
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import NetworkUser, View, serialised
from featmatch_ros.sensors.grey import GreyConverter, undone_if_refused
from featmatch_ros.sensors.image_like import ImageLike

log = logging.getLogger(__name__)


class Matcher(NetworkUser):
    """Takes the fields of `Settings` as keywords. Colour images are BGR, as OpenCV reads them.

    with Matcher(model="builtin") as matcher:
        result = matcher.match(image0, image1)
    """

    def __init__(
        self, *, share: NetworkUser | None = None, private_context: bool = False, **options: Unpack[Keywords]
    ) -> None:
        super().__init__(share, private_context, **options)
        self._previous: View | None = None
        self._to_grey = GreyConverter(self.settings.bit_depth)
        self._has_warned_of_weights = False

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

    def _load(self, view: View, source: ImageLike | Features) -> None:
        if isinstance(source, Features):
            self._networks.fill(view, self.accept(source))
        else:
            self._networks.extract(view, GreyConverter(self.settings.bit_depth).pixels(source))

    @serialised
    def extract(self, image: ImageLike, descriptors: bool = True) -> Features:
        """One image's keypoints. The stream of `push` is left as it is."""
        view = self._spare()[0]
        self._networks.extract(view, GreyConverter(self.settings.bit_depth).pixels(image))
        return self._networks.features(view, descriptors)

    @serialised
    def match(
        self, image0: ImageLike | Features, image1: ImageLike | Features, descriptors: bool = False
    ) -> Matches:
        """Match two images of any sizes, or their `Features`. The stream of `push` is left as it is."""
        first, second, *_ = self._spare()
        self._load(first, image0)
        self._load(second, image1)
        return self._networks.match(first, second, descriptors)

    @serialised
    def match_chosen(
        self,
        query: ImageLike | Features,
        choose: Callable[[np.ndarray], list[Features]],
        verify: Callable[[Matches], Matches | None],
    ) -> list[Matches | None]:
        """For `Places`: the query is loaded once, and is image 1 for all that its descriptors `choose`.

        Those are not checked again, so they must come from `accept` or `extract`. On a GPU, `verify` gets
        each result while the next is being matched.
        """
        first, second, *_ = self._spare()
        if isinstance(query, Features):
            query = self.accept(query)
            self._networks.fill(second, query)
            descriptors = query.descriptors
        else:
            self._load(second, query)
            descriptors = self._networks.descriptors(second)
        assert descriptors is not None
        results = []
        last = None
        for features in choose(descriptors):
            self._networks.fill(first, features)
            (matching,) = self._networks.start_matches([(first, second)])
            if last is not None:
                results.append(verify(last))
            last = matching.result()
        return results if last is None else [*results, verify(last)]

    @serialised
    def push(self, image: ImageLike, descriptors: bool = False) -> Matches:
        """Match against the image pushed before. A change of size starts a new stream."""
        previous = self._previous
        current = self._spare()[0]
        with undone_if_refused(self._to_grey):
            self._networks.extract(current, self._to_grey.pixels(image))
        self._previous = current
        if previous is None or previous.size != current.size:
            return Matches.none(self._networks.features(current, descriptors))
        return self._networks.match(previous, current, descriptors)

    @serialised
    def reset(self) -> None:
        """Forget the image pushed before."""
        self._previous = None
        self._to_grey = GreyConverter(self.settings.bit_depth)
