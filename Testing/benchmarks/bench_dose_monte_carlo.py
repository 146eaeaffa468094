"""The beam models' fit to Monte Carlo in water, and their error in and behind slabs of bone and gas.

Needs `pip install "pyRadMC[warp]"`, and about four minutes of one core. It transports a pencil beam with
Ali and Rogers' spectra; summed over a field's area, that is the dose on the field's axis.
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from PseudoCTLib.core.volume import Grid, Volume
from PseudoCTLib.dose.beam_model import BEAM_MODELS, BeamModel, Kernel
from PseudoCTLib.dose.plan import make_plan
from PseudoCTLib.dose.settings import DensityCurve, PlanSettings

DEPTH_EDGES_MM = np.r_[0:40:2, 40:120:5, 120:361:10]
DEPTHS_MM = (DEPTH_EDGES_MM[1:] + DEPTH_EDGES_MM[:-1]) / 2
RING_EDGES_MM = np.r_[0, np.geomspace(2, 290, 70)]
SPECTRA = {6: "siemens-6mv", 15: "varian-15mv"}
SLAB_MM = (50, 80)
IN_SLAB = np.searchsorted(SLAB_MM, DEPTHS_MM) == 1
SLABS_HU = {"bone": 1000, "gas": -995}
SIDES_MM = np.array([20, 30, 50, 70, 100, 150, 200, 300])


def pencil_beam(energy_mv, slab_density, histories):
    """The dose `[depth, ring]` in water that has a slab of another density."""
    import pyradmc

    density = np.ones((1, 1, 45))
    density[..., SLAB_MM[0] // 10 : SLAB_MM[1] // 10] = slab_density
    grid = pyradmc.VoxelGrid(density.shape, (60, 60, 1), density, np.zeros(density.shape, np.int32), (-30, -30, 0))
    sections = pyradmc.AnalyticCrossSections(grid.max_density_by_material())
    source = pyradmc.SpectralBeamSource(pyradmc.ali_rogers_mv(SPECTRA[energy_mv]), (0, 0, -100), (0, 0, 0), 0, 0)
    rings = pyradmc.CylindricalScoringGrid.uniform(1, (0, 0), DEPTH_EDGES_MM / 10, RING_EDGES_MM / 10)
    result = pyradmc.WarpEngine(grid=grid, cross_sections=sections, device="cpu").run(
        source, histories, 4, 1, scoring_grid=rings, deposit_resolution_cm=0.2, msc_model="gaussian"
    )
    return result.dose / np.where(IN_SLAB, slab_density, 1)[:, None]


def on_axis(pencil, side_mm):
    """The depth dose of a parallel square field."""
    radii = np.linspace(RING_EDGES_MM[:-1], RING_EDGES_MM[1:], 21)[1::2]
    in_square = (1 - 4 / np.pi * np.arccos(np.minimum(side_mm / 2 / radii, 1))).clip(0)
    return pencil @ (in_square.mean(axis=0) * np.diff(RING_EDGES_MM**2))


def fit(pencil):
    """A beam model, and its error beyond 30 mm for sides of 50 mm and more."""
    wanted = np.array([on_axis(pencil, side) for side in SIDES_MM])
    wanted /= wanted[4].max()

    def model(values):
        kernels = np.reshape(values[2:], (3, 4)).tolist()
        return BeamModel(*values[:2].tolist(), tuple(Kernel(*each) for each in kernels))

    def errors(values):
        beam = model(values)
        shares = [[np.tanh(side / 2 / kernel.width_mm) ** 2 for kernel in beam.kernels] for side in SIDES_MM]
        return (np.array([beam.dose(DEPTHS_MM, each) for each in shares]) - wanted) / np.maximum(wanted, 0.3)

    start = np.array([0.004, 0.0002, 3, 0.1, 0.9, 5, 20, 0.01, 0.2, 80, 80, 0.01, 0.5, 300])
    highest = [1, 1, 10, 1, 2, 50, 60, 1, 2, 1000, 200, 1, 10, 2000]
    weights = np.where(DEPTHS_MM < 6, 0.2, 1) * np.where(SIDES_MM < 50, 0.5, 1)[:, None]
    best = least_squares(lambda x: (errors(x) * weights).ravel(), start, bounds=(0, highest), x_scale=start).x
    rounded = np.array([float(f"{value:.4g}") for value in best.round(7)])
    return model(rounded), errors(rounded)[2:, DEPTHS_MM > 30]


def our_ratio(energy_mv, hu, side_mm):
    """The dose on the axis with the slab, over that without."""
    grid = Grid((11, 190, 11), (6, 2, 6), (-30, -9, -30))
    y = grid.origin[1] + 2 * np.arange(190)
    water = np.broadcast_to(np.where(y < 0, -1000, 0)[:, None], grid.shape)
    slab = np.where((np.searchsorted(SLAB_MM, y) == 1)[:, None], hu, water)
    settings = PlanSettings(gantry_angles=(0,), energy_mv=energy_mv, field_size_mm=(side_mm,) * 2, spacing_mm=2)
    plan = make_plan(Volume(water, grid), isocentre=(0, 101, 0), settings=settings)
    patient, dose, _ = plan.recalculate(Volume(slab, grid))
    i, j, k = np.rint(patient.grid.to_ijk([(0, depth, 0) for depth in DEPTHS_MM])).astype(int).T
    return dose.array[k, j, i] / plan.dose.array[k, j, i]


def main():
    if not (importlib.util.find_spec("pyradmc") and importlib.util.find_spec("warp")):
        print("pyRadMC is not installed: skipped")
        return
    zones = {"in it": (50, 80), "0-10 mm behind": (80, 90), "10-30": (90, 110), "30-80": (110, 160), "80+": (160, 300)}
    for energy_mv in BEAM_MODELS:
        water = pencil_beam(energy_mv, 1, 4_000_000)
        model, errors = fit(water)
        print(f"{energy_mv}: {model}\n  rms {100 * errors.std():.2f}%, largest {100 * np.abs(errors).max():.2f}%")
        for name, hu in SLABS_HU.items():
            slab = pencil_beam(energy_mv, DensityCurve()(np.array([hu]))[0], 1_000_000)
            for side in (50, 100):
                theirs = on_axis(slab, side) / on_axis(water, side)
                error = 100 * (our_ratio(energy_mv, hu, side) / theirs - 1)
                means = {zone: error[np.searchsorted(span, DEPTHS_MM) == 1].mean() for zone, span in zones.items()}
                print(f"  {name}, {side} mm field:", "; ".join(f"{zone} {mean:+.1f}%" for zone, mean in means.items()))


if __name__ == "__main__":
    main()
