"""The record that is kept of each aid: how its predictions have fared at the gate."""

import math

PROVEN_AFTER = 5  # frames of agreement
MEMORY = 0.9  # of the share of frames that disagree
MAX_DISAGREEMENT = 0.25
ADAPTATION = 0.15  # the noise's logarithm moves by this much of a chi-square's excess
MAX_GAIN = 100.0


class Health:
    """A sensor that is noisier than stated is weighed less. One that keeps failing the gate is unsound."""

    def __init__(self) -> None:
        self.gains = 1.0, 1.0  # of the stated variances, in translation and in rotation
        self._agreements = 0
        self._disagreement = 0.0

    @property
    def is_sound(self) -> bool:
        """Whether it may be fused."""
        return self._disagreement < MAX_DISAGREEMENT

    @property
    def is_proven(self) -> bool:
        """Whether it may stand in for the images, or cast doubt on them."""
        return self._agreements >= PROVEN_AFTER and self.is_sound

    def record(self, translation: float, rotation: float, gate: float) -> None:
        """Note one frame's two chi-squares, of three degrees of freedom each."""
        agrees = max(translation, rotation) < gate
        self._agreements += agrees
        self._disagreement = MEMORY * self._disagreement + (1 - MEMORY) * (not agrees)
        self.gains = _adapted(self.gains[0], translation), _adapted(self.gains[1], rotation)


def _adapted(gain: float, chi_square: float) -> float:
    return min(max(gain * math.exp(ADAPTATION * (min(chi_square / 3, 8) - 1)), 1.0), MAX_GAIN)
