"""The report's plots."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from PseudoCTLib.evaluation.bin_study import BinStudy
from PseudoCTLib.report.pictures import data_uri


def sweeps(bins: BinStudy) -> str:
    figure = Figure((8, 2.5), layout="constrained")
    for axes, label, maes in zip(
        figure.subplots(1, 2), ("Degree", "Bins"), (bins.by_degree, bins.by_bins), strict=True
    ):
        axes.plot(*zip(*sorted(maes.items()), strict=True), "o-")
        axes.set(xlabel=label, ylabel="MAE (HU)")
        axes.grid(alpha=0.3)
    return _uri(figure)


def polynomials(bins: BinStudy, contrasts: Sequence[str]) -> str:
    """Each zone's function: a curve for one contrast, else a surface above its contour plot."""
    surfaces = len(contrasts) > 1
    columns = min(3, len(bins.surfaces))
    rows = -(-len(bins.surfaces) // columns) * (1 + surfaces)
    figure = Figure((8, 2.2 * rows), layout="constrained")
    labels = [name.replace("$", r"\$") for name in contrasts]
    for number, (zone, hu) in enumerate(bins.surfaces.items()):
        place = number + 1 + surfaces * columns * (number // columns)
        x, *y = ((np.arange(len(hu)) + 0.5) / len(hu) * top for top in bins.top[:2])
        axes: Any = figure.add_subplot(rows, columns, place, projection="3d" if surfaces else None)
        axes.set(title=zone.capitalize(), xlabel=labels[0])
        if np.isnan(hu).all():
            axes.set(title=f"{zone.capitalize()}: no voxels")
        elif not surfaces:
            axes.plot(x, hu)
            axes.set(ylabel="HU")
        else:
            axes.plot_surface(*np.meshgrid(x, y[0], indexing="ij"), hu, cmap="viridis", rcount=40, ccount=40)
            axes.set(ylabel=labels[1])
            axes.tick_params(labelsize=7, pad=0)
            contours = figure.add_subplot(rows, columns, place + columns, xlabel=labels[0], ylabel=labels[1])
            figure.colorbar(contours.contourf(x, y[0], hu.T, 12), label="HU")
    return _uri(figure)


def _uri(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return data_uri(buffer.getvalue(), "png")
