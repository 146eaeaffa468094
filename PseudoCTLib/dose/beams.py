"""A beam's direction and its opening."""

import math
from dataclasses import dataclass

import numpy as np

from PseudoCTLib.core import morphology
from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.dose.beam_model import SOURCE_AXIS_MM

_CELL_MM = 2.0
_LARGEST_FIELD_MM = 400.0
_SIDES = {0: "anterior", 90: "left", 180: "posterior", 270: "right"}


@dataclass(frozen=True, eq=False)
class Aperture:
    """Cells `[u, v]` of the plane through the isocentre, between edges in mm: u runs across, v toward the head."""

    u_edges: np.ndarray
    v_edges: np.ndarray
    is_open: np.ndarray

    @classmethod
    def rectangle(cls, width_mm: float, length_mm: float) -> "Aperture":
        return cls(np.array([-0.5, 0.5]) * width_mm, np.array([-0.5, 0.5]) * length_mm, np.ones((1, 1), bool))

    @classmethod
    def around(cls, points: np.ndarray, direction: float, margin_mm: float) -> "Aperture":
        """The shadow of `points` (mm from the isocentre), with a margin."""
        along, across = beam_axes(direction)
        shadow = np.stack([points[:, :2] @ across, points[:, 2]]) / (1 + points[:, :2] @ along / SOURCE_AXIS_MM)
        if np.abs(shadow).max() > _LARGEST_FIELD_MM / 2:
            raise PseudoCTError(f"The target does not fit the largest field, of {_LARGEST_FIELD_MM:g} mm a side.")
        cells = np.rint(shadow / _CELL_MM).astype(int)
        border = math.ceil(margin_mm / _CELL_MM)
        first, last = cells.min(axis=1) - border, cells.max(axis=1) + border
        hit = np.zeros(last - first + 1, bool)
        hit[tuple(cells - first[:, None])] = True
        u_edges, v_edges = ((np.arange(a, b + 2) - 0.5) * _CELL_MM for a, b in zip(first, last, strict=True))
        return cls(u_edges, v_edges, morphology.grow(hit[None], (np.inf, _CELL_MM, _CELL_MM), margin_mm)[0])


def beam_axes(direction: float) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors (x, y) along a beam and across it. Seen from the source, head up, u runs to the right."""
    sine, cosine = math.sin(math.radians(direction)), math.cos(math.radians(direction))
    return np.array([-sine, cosine]), np.array([cosine, sine])


def beam_name(direction: float) -> str:
    if direction % 90:
        return f"the beam {direction:g} degrees from anterior toward the left"
    return f"the {_SIDES[int(direction)]} beam"
