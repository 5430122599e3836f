"""Bounds on Kepler elements. They name a class of orbits, not an object."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wakeline.core.columns import Array
from wakeline.space.elements import Elements
from wakeline.space.kepler import Kepler, mean_elements, osculating_elements

AXIS, ECCENTRICITY, INCLINATION = range(3)
"""The elements after these are angles, which wrap."""
_NATURAL = ((0.0, math.inf), (0.0, 1.0), (0.0, 180.0))


class Box(NamedTuple):
    name: str
    is_mean: bool
    bounds: tuple[tuple[int, float, float], ...]
    """A place in `Kepler`, and its least and greatest value. An angle's may pass 360 degrees."""

    def margin_sigmas(self, elements: Kepler, sigmas: Kepler) -> float:
        """How far inside the nearest bound an orbit lies: negative outside, NaN if unknown."""
        least = math.inf
        for at, low, high in self.bounds:
            value = elements[at]
            if at > INCLINATION:
                half = (high - low) / 2
                margin = half - abs((value - low - half + 180) % 360 - 180)
            else:  # no orbit lies beyond an element's natural end, however large the error
                margin = min(
                    value - (low if low > _NATURAL[at][0] else -math.inf),
                    (high if high < _NATURAL[at][1] else math.inf) - value,
                )
            if math.isnan(margin) or math.isnan(sigmas[at]):
                return math.nan
            least = min(least, margin / max(sigmas[at], 1e-12))
        return least


def place_in_boxes(
    boxes: Sequence[Box], state: Array, covariance: Array, sigmas: float
) -> tuple[str | None, bool]:
    """The box that an orbit lies in by `sigmas`, and True; else one that it may lie in, if any."""
    kinds = {
        is_mean: (mean_elements if is_mean else osculating_elements)(state, covariance)
        for is_mean in {box.is_mean for box in boxes}
    }
    possible = None
    for box in boxes:
        margin = box.margin_sigmas(*kinds[box.is_mean])
        if margin >= sigmas:
            return box.name, True
        if possible is None and not margin < -sigmas:
            possible = box.name
    return possible, False


def count_within(box: Box, catalog: Elements) -> int:
    """How many objects' mean elements lie in a box, each at its own epoch."""
    sets = catalog.newest()
    columns = [getattr(sets, name) for name in Kepler._fields]
    inside = np.ones(len(sets), np.bool_)
    for at, low, high in box.bounds:
        values = low + (columns[at] - low) % 360 if at > INCLINATION else columns[at]
        inside &= (low <= values) & (values <= high)
    return int(inside.sum())
