"""`Matcher`: two images, or a stream of them, in; matches out."""

import numpy as np
from typing_extensions import Unpack

from featmatch_ros.frontend.grey import GreyConverter, to_grey
from featmatch_ros.frontend.networks import NetworkUser, View, serialised
from featmatch_ros.frontend.results import Features, Matches
from featmatch_ros.keywords import Keywords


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

    def _view_masks(self) -> list[np.ndarray | None]:
        return [self._mask] * 3  # the image pushed last, and a pair

    def _spare(self) -> list[View]:
        return [view for view in self._claim_views() if view is not self._previous]

    @serialised
    def extract(self, image: np.ndarray, descriptors: bool = True) -> Features:
        """One image's keypoints. The stream of `push` is left as it is."""
        view = self._spare()[0]
        self._networks.extract(view, to_grey(image, self.settings.bit_depth))
        return self._networks.features(view, descriptors)

    @serialised
    def match(self, image0: np.ndarray, image1: np.ndarray, descriptors: bool = False) -> Matches:
        """Match two images of any sizes. The stream of `push` is left as it is."""
        first, second, *_ = self._spare()
        self._networks.extract(first, to_grey(image0, self.settings.bit_depth))
        self._networks.extract(second, to_grey(image1, self.settings.bit_depth))
        return self._networks.match(first, second, descriptors)

    @serialised
    def push(self, image: np.ndarray, descriptors: bool = False) -> Matches:
        """Match against the image pushed before. A change of size starts a new stream."""
        previous = self._previous
        current = self._spare()[0]
        self._networks.extract(current, self._to_grey(image))
        self._previous = current
        if previous is None or previous.size != current.size:
            return Matches.none(self._networks.features(current, descriptors))
        return self._networks.match(previous, current, descriptors)

    @serialised
    def reset(self) -> None:
        """Forget the image pushed before."""
        self._previous = None
        self._to_grey = GreyConverter(self.settings.bit_depth)
