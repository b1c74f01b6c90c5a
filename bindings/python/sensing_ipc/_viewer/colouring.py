"""Colours for samples that have none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
"""Height x width x RGB."""


def _palette(*stops: tuple[int, int, int]) -> Picture:
    """Black for "no value", then 255 colours through the stops."""
    where = np.linspace(0, len(stops) - 1, 255)
    ramps = [np.interp(where, range(len(stops)), channel) for channel in zip(*stops, strict=True)]
    return np.vstack([(0, 0, 0), np.transpose(ramps)]).round().astype(np.uint8)


GRAY = _palette((0, 0, 0), (255, 255, 255))
NEAR_TO_FAR = _palette(
    (222, 50, 30), (255, 170, 40), (175, 230, 70), (35, 205, 190), (55, 115, 235), (48, 28, 110)
)
LOW_TO_HIGH = _palette((12, 8, 40), (110, 30, 125), (220, 75, 70), (252, 175, 45), (252, 250, 190))

_NO_EVENTS, _BRIGHTER, _DARKER = (16, 18, 24), (255, 150, 50), (50, 140, 255)


def stretched(samples: NDArray[Any], palette: Picture, valid: NDArray[np.bool_]) -> Picture:
    """The palette, spread over the valid samples but for the outermost percent at each end."""
    return np.take(palette, (levels(samples, valid, 254) + 1) * valid, axis=0)


def levels(samples: NDArray[Any], valid: NDArray[np.bool_], top: int) -> NDArray[np.uint8]:
    """Samples as 0 to `top`, stretched as above."""
    known = samples[valid]
    if not known.size:
        return np.zeros(samples.shape, np.uint8)
    with np.errstate(all="ignore"):
        low, high = np.percentile(known[:: 1 + known.size // 4096].astype(float), (1, 99)).tolist()
        if low == high:  # A sparse picture, such as a mask.
            low, high = float(known.min()), float(known.max())
        if low == high:
            return np.full(samples.shape, top // 2, np.uint8)
        scaled = samples.astype(np.result_type(samples, np.float32))
        scaled -= low
        scaled *= top / (high - low)
        return scaled.clip(0, top, out=scaled).astype(np.uint8)


def events(histogram: NDArray[Any]) -> Picture:
    """A stacked histogram: the bins of polarity 0 in blue, and those of polarity 1 in orange."""
    darker, brighter = (
        half.sum(axis=0, dtype=np.result_type(half, np.uint16)) for half in np.split(histogram, 2)
    )
    strength = np.array([0, 0.55, 0.75, 0.9, 1])
    mixes = _NO_EVENTS + strength[:, None, None] * _DARKER + strength[None, :, None] * _BRIGHTER
    palette = mixes.clip(0, 255).astype(np.uint8).reshape(-1, 3)
    most = len(strength) - 1
    index = np.minimum(darker, most) * len(strength) + np.minimum(brighter, most)
    return np.take(palette, index, axis=0)  # type: ignore[no-any-return]
