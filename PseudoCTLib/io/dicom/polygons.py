"""Between a slice of a mask and its outlines. Points are (column, row), with pixel centres at whole numbers."""

from collections.abc import Sequence

import numpy as np

# Outlines are often drawn through pixel centres. This is more than their rounding, so it decides every tie.
_NUDGE = 0.004
# Up, right, down and left, as (column, row).
_SIDES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])


def fill(polygons: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie in an odd number of polygons, so that one inside another is a hole."""
    rows, columns = shape
    start = np.concatenate(polygons) - _NUDGE
    end = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]) - _NUDGE
    first, last = np.sort(np.ceil([start[:, 1], end[:, 1]]).clip(0, rows).astype(int), axis=0)
    edge = np.repeat(np.arange(len(start)), last - first)
    row = first[edge] + np.arange(len(edge)) - np.searchsorted(edge, edge)
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    column = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).clip(0, columns).astype(int)
    # Every row is crossed an even number of times, so the crossings in order start and end runs in turn.
    crossings = np.sort(row * columns + column)
    runs = np.diff(crossings, prepend=0, append=rows * columns)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape)


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """Outlines halfway between the pixels inside and outside, which `fill` turns back into the same mask."""
    padded = np.pad(mask, 1)
    inside, width = padded.ravel(), padded.shape[1]
    steps = _SIDES @ (1, width)
    pixels = np.flatnonzero(inside)
    # An edge is a pixel's side that faces outside. Each is followed by one other, clockwise around the inside.
    edges = np.sort(np.concatenate([4 * pixels[~inside[pixels + step]] + side for side, step in enumerate(steps)]))
    pixel, side = np.divmod(edges, 4)
    ahead = pixel + steps[(side + 1) % 4]
    beyond = ahead + steps[side]
    onward = np.where(inside[beyond], 4 * beyond + (side - 1) % 4, 4 * ahead + side)
    following = np.searchsorted(edges, np.where(inside[ahead], onward, 4 * pixel + (side + 1) % 4))
    points = np.column_stack([pixel % width, pixel // width]) - 1 + _SIDES[side] / 2
    heading = points[following] - points
    is_corner = np.empty(len(edges), bool)
    is_corner[following] = (heading[following] != heading).any(axis=1)

    outlines, unvisited = [], following.tolist()
    for edge in range(len(edges)):
        loop = []
        while unvisited[edge] >= 0:
            loop.append(edge)
            unvisited[edge], edge = -1, unvisited[edge]
        if loop:
            outlines.append(points[loop][is_corner[loop]])
    return outlines
