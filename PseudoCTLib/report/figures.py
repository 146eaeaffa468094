"""The report's plots."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from PseudoCTLib.core.volume import bounding_box
from PseudoCTLib.evaluation.bin_study import BinStudy
from PseudoCTLib.report.pictures import data_uri


def sweeps(bins: BinStudy) -> str:
    figure = Figure((11, 3), layout="constrained")
    for axes, label, maes in zip(
        figure.subplots(1, 2), ("Degree", "Bins"), (bins.by_degree, bins.by_bins), strict=True
    ):
        axes.plot(*zip(*sorted(maes.items()), strict=True), "o-")
        axes.set(xlabel=label, ylabel="MAE (HU)")
        axes.grid(alpha=0.3)
    return _uri(figure)


def polynomials(bins: BinStudy, contrasts: Sequence[str]) -> str:
    """Each zone's function: a curve for one contrast, else a surface beside its contour plot."""
    surfaces = {zone: hu for zone, hu in bins.surfaces.items() if not np.isnan(hu).all()}
    labels = [name.replace("$", r"\$") for name in contrasts]
    plots, columns = (2 * len(surfaces), 4) if len(contrasts) > 1 else (len(surfaces), 3)
    rows = -(-plots // columns)
    figure = Figure((11, 2.7 * rows))
    figure.subplots_adjust(0.06, 0.2 / rows, 0.96, 1 - 0.1 / rows, wspace=0.45, hspace=0.45)
    for number, (zone, hu) in enumerate(surfaces.items()):
        x, *y = ((np.arange(len(hu)) + 0.5) / len(hu) * top for top in bins.top[:2])
        if not y:
            figure.add_subplot(rows, columns, number + 1, title=zone.capitalize(), xlabel=labels[0], ylabel="HU").plot(
                x, hu
            )
            continue
        box = bounding_box(~np.isnan(hu), 1)
        points = np.meshgrid(x[box[0]], y[0][box[1]], indexing="ij")
        named = {"xlabel": labels[0], "ylabel": labels[1], "title": zone.capitalize()}
        axes: Any = figure.add_subplot(rows, columns, 2 * number + 1, projection="3d", **named)
        axes.plot_surface(*points, hu[box], cmap="viridis", rcount=60, ccount=60)
        axes.tick_params(labelsize=7, pad=0)
        axes = figure.add_subplot(rows, columns, 2 * number + 2, xlabel=labels[0], title="HU")
        figure.colorbar(axes.contourf(*points, hu[box], 12))
    return _uri(figure)


def _uri(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return data_uri(buffer.getvalue(), "png")
