"""One slice of a single- or multi-frame file: where it lies and what its values mean."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.io.dicom.elements import Elements, Header
from PseudoCTLib.io.dicom.pixels import Pixels

# The functional groups in which a multi-frame file keeps what a single-frame file has at its top.
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MREchoSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRModifierSequence",
    "CTImageFrameTypeSequence",
    "CTXRayDetailsSequence",
    "CTReconstructionSequence",
    "SegmentIdentificationSequence",
)


@dataclass(frozen=True, slots=True)
class Frame:
    """`position` is the first pixel's centre in LPS mm; `spacing` is along a row, then down a column."""

    pixels: Pixels
    index: int
    instance_uid: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    thickness_mm: float
    slope: float
    intercept: float
    image_type: str
    echo_number: float
    echo_ms: float
    time_point: float

    @property
    def axes(self) -> np.ndarray:
        """Columns: along a row, down a column, and the normal."""
        axes = np.array(
            [self.orientation[:3], self.orientation[3:], np.cross(self.orientation[:3], self.orientation[3:])]
        )
        return axes.T / np.maximum(np.linalg.norm(axes, axis=1), 1e-9)


def frame_elements(elements: Elements) -> Iterator[Elements]:
    """For each frame, the header as a single-frame file would have it."""

    def flattened(base: Elements, groups: list[Elements]) -> Elements:
        return base.overlaid(item for each in groups for keyword in _GROUPS for item in each.items(keyword))

    if per_frame := elements.items("PerFrameFunctionalGroupsSequence"):
        shared = flattened(elements, elements.items("SharedFunctionalGroupsSequence"))
        yield from (flattened(shared, [groups]) for groups in per_frame)
    else:
        yield elements


def frames_of(header: Header) -> list[Frame]:
    """None where the file is no grey image with a place in the patient, such as a plan or a screenshot."""
    top = header.elements
    if not top.raw("Rows") or top.number("SamplesPerPixel", 1) != 1:
        return []
    each = list(frame_elements(top))
    if not any(elements.raw("ImagePositionPatient") for elements in each):
        return []
    pixels = Pixels.of(header)
    if top.text("Modality") == "RTDOSE":
        return _dose_frames(top, pixels)
    if len(each) != pixels.shape[0]:
        raise PseudoCTError(f"It has {pixels.shape[0]} frames but the positions of {len(each)}. Export it again.")
    return [_frame(elements, pixels, index) for index, elements in enumerate(each)]


def _frame(elements: Elements, pixels: Pixels, index: int) -> Frame:
    def exactly(count: int, keyword: str) -> tuple[float, ...]:
        if len(values := elements.numbers(keyword)) != count:
            raise PseudoCTError(f"Its {keyword} has {len(values)} numbers instead of {count}. Export it again.")
        return values

    number = elements.number
    return Frame(
        pixels,
        index,
        elements.text("SOPInstanceUID"),
        exactly(3, "ImagePositionPatient"),
        exactly(6, "ImageOrientationPatient"),
        exactly(2, "PixelSpacing")[::-1],
        number("SliceThickness"),
        number("DoseGridScaling") or number("RescaleSlope") or 1,
        number("RescaleIntercept"),
        "\\".join(
            filter(
                None, [elements.text("FrameType") or elements.text("ImageType"), elements.text("ComplexImageComponent")]
            )
        ),
        number("EchoNumbers"),
        number("EffectiveEchoTime") or number("EchoTime"),
        number("TemporalPositionIndex") or number("TemporalPositionIdentifier"),
    )


def _dose_frames(elements: Elements, pixels: Pixels) -> list[Frame]:
    first = _frame(elements, pixels, 0)
    offsets = elements.numbers("GridFrameOffsetVector") or (0,)
    if len(offsets) != pixels.shape[0]:
        raise PseudoCTError(f"It has {pixels.shape[0]} frames but {len(offsets)} frame offsets. Export it again.")
    # The offsets count from the first frame, or are the z of each; their differences are the same.
    positions = first.position + np.outer(np.subtract(offsets, offsets[0]), first.axes[:, 2])
    return [
        replace(first, index=index, position=tuple(position), intercept=0, thickness_mm=0)
        for index, position in enumerate(positions.tolist())
    ]
