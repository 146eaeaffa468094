"""The picture by which a registration is reviewed: the CT in magenta over the MR in green."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from PseudoCTLib.core.resampling import as_axial, resample
from PseudoCTLib.core.volume import AIR_HU, Volume, bounding_box
from PseudoCTLib.report.pictures import magenta_on_green

_PANEL = 400
_CAPTION = 22
_OUTLINE = (255, 230, 0)


def overlay(mr: Volume, ct: Volume, excluded: Volume | None = None, caption: str = "") -> Image.Image:
    """Three transverse slices above two coronal ones and a sagittal one, to scale, as a radiologist views them.

    The excluded region is outlined in yellow.
    """
    mr = as_axial(mr)
    hu = resample(as_axial(ct), mr.grid, AIR_HU).array
    mask = np.zeros(mr.grid.shape, bool) if excluded is None else resample(as_axial(excluded), mr.grid).array
    bright = max(float(np.percentile(mr.array[:, ::4, ::4], 99)), 1e-30)
    box = bounding_box(mr.array > 0.2 * bright, 4) if mr.array.max() > 0 else np.s_[:, :, :]
    arrays = [array[box] for array in (mr.array, hu, mask)]

    picture = Image.new("RGB", (3 * _PANEL, 2 * _PANEL + _CAPTION))
    for place, (axis, depth) in enumerate(((0, 0.2), (0, 0.5), (0, 0.8), (1, 0.4), (1, 0.6), (2, 0.5))):
        planes = [array.take(int(depth * array.shape[axis]), axis)[:: -1 if axis else 1] for array in arrays]
        extent_mm = np.delete(mr.grid.sampling, axis) * planes[0].shape
        height, width = np.maximum(np.rint(extent_mm / extent_mm.max() * (_PANEL - 4)), 1).astype(int).tolist()
        corner = place % 3 * _PANEL + (_PANEL - width) // 2, _CAPTION + place // 3 * _PANEL + (_PANEL - height) // 2
        picture.paste(_panel(planes[0] / bright, planes[1], planes[2], (width, height)), corner)
    legend = "MR green, CT magenta" + ", excluded yellow" * (excluded is not None)
    ImageDraw.Draw(picture).text((6, 3), f"{caption}    {legend}".strip(), fill="white", font_size=14)
    return picture


def _panel(shade: np.ndarray, hu: np.ndarray, mask: np.ndarray, size: tuple[int, int]) -> Image.Image:
    def enlarged(plane: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(plane.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))

    pixels = np.rint(255 * magenta_on_green(enlarged(hu), enlarged(shade))).astype(np.uint8)
    inside = enlarged(mask) > 0.5
    pixels[inside & ~ndimage.binary_erosion(inside)] = _OUTLINE
    return Image.fromarray(pixels)
