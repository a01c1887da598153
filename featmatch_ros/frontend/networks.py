"""The loaded extractor and matcher, which any number of cameras can share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.grey import is_flat, to_grey
from featmatch_ros.frontend.results import Features, Matches
from featmatch_ros.pictures import read_picture
from featmatch_ros.runtime.loader import open_pipeline
from featmatch_ros.runtime.pipeline import Pipeline
from featmatch_ros.settings import Settings

U = TypeVar("U", bound="NetworkUser")


@dataclass(eq=False)
class View:
    """One image whose features the pipeline holds. Extracting into it replaces them."""

    slot: Any
    mask: np.ndarray | None
    size: tuple[int, int] = (0, 0)
    features: Features | None = None  # fetched from the slot when first needed


class Networks:
    """One thread at a time may use this, and everything that shares it."""

    def __init__(self, settings: Settings) -> None:
        pipeline, self.model, self.settings = open_pipeline(settings)
        self._opened: Pipeline | None = pipeline
        self.backend, self.descriptor_size = pipeline.backend, pipeline.descriptor_size

    @property
    def _pipeline(self) -> Pipeline:
        if self._opened is None:
            raise InputError("this matcher is closed")
        return self._opened

    def configure(self, **options: Any) -> None:
        """Change live options. The others are fixed when the networks load."""
        changed = self.settings.updated(options)
        for spec in fields(changed):
            if not spec.metadata["live"] and getattr(changed, spec.name) != getattr(self.settings, spec.name):
                raise InputError(f"{spec.name} cannot change while the networks are loaded")
        self.settings = changed

    def new_view(self, mask: np.ndarray | None = None) -> View:
        return View(self._pipeline.new_slot(mask), mask)

    def extract(self, view: View, grey: np.ndarray) -> None:
        """Returns at once on a GPU; `features` and `match` wait as they must."""
        height, width = grey.shape
        if view.mask is not None and view.mask.shape != grey.shape:
            raise InputError(
                f"the mask is {view.mask.shape[1]}x{view.mask.shape[0]}, but the image is {width}x{height}"
            )
        # The networks see corners where a flat image meets their own zero padding.
        threshold = np.inf if is_flat(grey) else self.settings.keypoint_threshold
        self._pipeline.extract(view.slot, grey, threshold)
        view.size, view.features = (width, height), None

    def features(self, view: View, descriptors: bool = False) -> Features:
        if view.features is None or (descriptors and view.features.descriptors is None):
            described = self._pipeline.descriptors(view.slot) if descriptors else None
            view.features = Features(*view.size, *self._pipeline.keypoints(view.slot), described)
        return view.features

    def match(self, first: View, second: View, descriptors: bool = False) -> Matches:
        matches, scores, layers = self._pipeline.match(first.slot, second.slot)
        (kept,) = ((scores > self.settings.match_threshold) & (matches >= 0)).nonzero()
        pairs = np.empty((len(kept), 2), np.int32)
        pairs[:, 0], pairs[:, 1] = kept, matches[kept]
        return Matches(
            self.features(first, descriptors), self.features(second, descriptors), pairs, scores[kept], layers
        )

    def close(self) -> None:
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


class NetworkUser:
    """What `Matcher` and `Tracker` have in common. With `share`, it uses another's engines."""

    def __init__(self, share: "NetworkUser | None" = None, **options: Any) -> None:
        settings = (share.settings if share else Settings()).updated(options)
        if share and (own := options.keys() - {"mask"}):
            raise InputError(f"with share, only the mask may be given, not {', '.join(sorted(own))}")
        self._mask = read_mask(settings.mask)
        self._owner = share is None
        self._networks: Networks = share._networks if share else Networks(settings)

    @property
    def model(self) -> str:
        return self._networks.model

    @property
    def backend(self) -> str:
        return self._networks.backend

    @property
    def descriptor_size(self) -> int:
        return self._networks.descriptor_size

    @property
    def settings(self) -> Settings:
        """The options in force, with the preset filled in."""
        return self._networks.settings

    def configure(self, **options: Any) -> None:
        """Change thresholds and the other live options, for everything that shares the engines."""
        self._networks.configure(**options)

    def close(self) -> None:
        """Free the engines and the GPU's memory, unless they belong to another."""
        if self._owner:
            self._networks.close()

    def __enter__(self: U) -> U:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
