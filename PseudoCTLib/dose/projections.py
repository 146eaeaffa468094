"""What a ray meets: water-equivalent depth, and digitally reconstructed radiographs (DRRs)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from PseudoCTLib.core.volume import Grid, Volume
from PseudoCTLib.dose.beams import beam_axes
from PseudoCTLib.dose.patient import Patient, dose_grid
from PseudoCTLib.dose.rays import Rays, to_columns
from PseudoCTLib.dose.settings import DensityCurve

DEPTH_DIRECTIONS = tuple(range(0, 360, 5))
# Attenuation relative to water at a diagnostic energy, where bone absorbs far more than its density says.
_KILOVOLTAGE = DensityCurve(((-1000, 0), (100, 1.1), (1000, 4.5), (3000, 9)))


def water_equivalent_depths(patient: Patient, point: np.ndarray) -> np.ndarray:
    """mm of water from the skin to `point`, from each of `DEPTH_DIRECTIONS` (0 is anterior, 90 left)."""
    i, j, k = patient.grid.to_ijk(point)
    steps = np.arange(0.125, math.hypot(*patient.grid.shape[1:]), 0.25)
    x, y = np.transpose([beam_axes(direction)[0] for direction in DEPTH_DIRECTIONS])
    indices = [j - np.outer(y, steps), i - np.outer(x, steps)]
    samples = ndimage.map_coordinates(patient.density[round(k)], indices, order=1)
    return samples.sum(axis=1, dtype=float) * 0.25 * patient.grid.spacing[0]


def radiographs(
    cts: Sequence[Volume], isocentre: ArrayLike, direction: float = 0.0, pixel_mm: float = 2.0
) -> list[Volume]:
    """A DRR of each CT, without its couch, as the source sees it: mm of water, head up, over the first CT's body.

    Each is one slice that lies in the plane through the isocentre.
    """
    centre = np.asarray(isocentre, float)
    first = Patient.of(cts[0], dose_grid(cts[0].grid, centre, pixel_mm), _KILOVOLTAGE).around_body(15)
    patients = [first, *(Patient.of(ct, first.grid, _KILOVOLTAGE) for ct in cts[1:])]
    rays, (along, across) = Rays(first.grid, centre, direction), beam_axes(direction)
    rows = (rays.v >= first.grid.origin[2] - centre[2]) & (rays.v <= first.grid.corners()[-1, 2] - centre[2])
    axes = np.transpose([(*across, 0), (0, 0, -1), (*along, 0)])
    origin = centre + np.append(rays.u[0] * across, rays.v[rows][-1])
    grid = Grid((1, int(rows.sum()), len(rays.u)), (pixel_mm,) * 3, tuple(origin), tuple(axes.ravel()))
    images = (rays.thickness(to_columns(patient.density * patient.covered))[:, rows] for patient in patients)
    return [Volume(np.ascontiguousarray(image.T[None, ::-1]), grid) for image in images]
