"""The stored values of a DICOM file's frames, compressed or not."""

import math
import struct
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import uid
from pydicom.pixels import pixel_array

from PseudoCTLib.core.errors import PseudoCTError, naming
from PseudoCTLib.core.volume import MAX_VOXELS
from PseudoCTLib.io.dicom.elements import UNDEFINED_LENGTH, Header, inflated, sequence_items, uid_name
from PseudoCTLib.io.dicom.encoding import encode_file

_CUT_OFF = "Its pixels are damaged or cut off. Export it again."
_JPEG_FAMILY, _END_OF_IMAGE = "1.2.840.10008.1.2.4.", b"\xff\xd9"


@dataclass(frozen=True)
class Pixels:
    """Where a file's frames are and how they are stored. `shape` is (frames, rows, columns)."""

    path: Path
    syntax: str
    offset: int
    length: int
    shape: tuple[int, ...]
    bits_allocated: int
    bits_stored: int
    signed: bool

    @classmethod
    def of(cls, header: Header) -> "Pixels":
        if header.pixels is None:
            raise PseudoCTError(_CUT_OFF)
        number = header.elements.number
        shape = int(number("NumberOfFrames") or 1), int(number("Rows")), int(number("Columns"))
        allocated = int(number("BitsAllocated"))
        stored = int(number("BitsStored", allocated))
        if allocated not in (1, 8, 16, 32) or not 0 < stored <= allocated or min(shape) < 1:
            raise PseudoCTError(f"It claims {shape} pixels of {stored} bits in {allocated}. Export it again.")
        return cls(
            header.path, header.syntax, *header.pixels, shape, allocated, stored, number("PixelRepresentation") > 0
        )

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{'i' if self.signed else 'u'}{max(self.bits_allocated // 8, 1)}")

    def read(self, first: int = 0, count: int | None = None) -> np.ndarray:
        """`count` frames from `first`, by default all of them."""
        count = count or self.shape[0]
        with naming(str(self.path)):
            if count * math.prod(self.shape[1:]) > MAX_VOXELS:
                raise PseudoCTError(f"It has {math.prod(self.shape):,} pixels; the limit is {MAX_VOXELS:,}.")
            if self.length == UNDEFINED_LENGTH:
                return self.decoded(self.fragments())[first : first + count]
            return self._without_unused_bits(self._native(first, count))

    @property
    def seekable(self) -> bool:
        """Whether one frame can be read without the others."""
        return self.length != UNDEFINED_LENGTH and self.syntax != uid.DeflatedExplicitVRLittleEndian

    def _bytes(self, start: int, count: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                if self.syntax == uid.DeflatedExplicitVRLittleEndian:
                    return inflated(file.read())[self.offset + start :][:count]
                file.seek(self.offset + start)
                return file.read(count)
        except OSError as error:
            raise PseudoCTError(f"Cannot read it: {error.strerror}.") from error

    def _native(self, first: int, count: int) -> np.ndarray:
        frame_bits = math.prod(self.shape[1:]) * self.bits_allocated
        # Frames of single bits follow each other with no regard for bytes.
        start, skipped = divmod(first * frame_bits, 8)
        size = -(-(skipped + count * frame_bits) // 8)
        data = self._bytes(start, size)
        if len(data) < size or self.shape[0] * frame_bits > 8 * self.length:
            raise PseudoCTError(_CUT_OFF)
        array = np.frombuffer(data, self.dtype.newbyteorder(">" if self.syntax == uid.ExplicitVRBigEndian else "<"))
        if self.bits_allocated == 1:
            array = np.unpackbits(array.view(np.uint8), bitorder="little")[skipped : skipped + count * frame_bits]
        return array.astype(self.dtype, copy=False).reshape(count, *self.shape[1:])

    def fragments(self) -> list[bytes]:
        """The pieces of compressed pixels, the first of which is the table of the frames' offsets."""
        with naming(str(self.path)):
            try:
                fragments = sequence_items(self._bytes(0, -1), 0, False, "<", None)[0]
            except (struct.error, RecursionError) as error:
                raise PseudoCTError(_CUT_OFF) from error
            if len(fragments) < 2 or not all(isinstance(each, bytes) for each in fragments):
                raise PseudoCTError(_CUT_OFF)
            # GDCM makes up the rest of a JPEG stream that has lost its end.
            if self.syntax.startswith(_JPEG_FAMILY) and _END_OF_IMAGE not in b"".join(fragments[-2:])[-256:]:
                raise PseudoCTError(_CUT_OFF)
        return fragments

    def _without_unused_bits(self, array: np.ndarray) -> np.ndarray:
        """They may hold an overlay, and need not repeat the sign."""
        if unused := self.bits_allocated - self.bits_stored:
            array = array << unused
            array >>= unused
        return array

    def decoded(self, fragments: Sequence[bytes]) -> np.ndarray:
        items = b"".join(struct.pack("<HHI", 0xFFFE, 0xE000, len(each)) + each for each in fragments)
        # The decoder gets the pixels alone: with the whole header it would rescale every frame like the first.
        bare = {
            "SOPClassUID": uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
            "SOPInstanceUID": "2.25.1",
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            **dict(zip(("NumberOfFrames", "Rows", "Columns"), self.shape, strict=True)),
            "BitsAllocated": self.bits_allocated,
            "BitsStored": self.bits_stored,
            "HighBit": self.bits_stored - 1,
            "PixelRepresentation": int(self.signed),
            "PixelData": items + struct.pack("<HHI", 0xFFFE, 0xE0DD, 0),
        }
        try:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "pixels.dcm")
                path.write_bytes(encode_file(bare, self.syntax))
                return self._without_unused_bits(_decode(path).astype(self.dtype, copy=False).reshape(self.shape))
        except OSError as error:
            raise PseudoCTError(f"Cannot decode it in {tempfile.gettempdir()}: {error.strerror}.") from error
        except (RuntimeError, ValueError, AttributeError, StopIteration, struct.error) as error:
            name = uid_name(self.syntax)
            raise PseudoCTError(f"Its pixels ({name}) cannot be decoded. Export it uncompressed.") from error


def read_files(files: Sequence[Pixels]) -> list[np.ndarray]:
    """The frames of each file. Compressed slices are decoded together: starting the decoder is most of its time."""
    first = files[0]
    alike = all(replace(each, path=first.path, offset=first.offset) == first for each in files)
    if alike and first.length == UNDEFINED_LENGTH and first.shape[0] == 1:
        frames = [b"".join(each.fragments()[1:]) for each in files]
        with suppress(PseudoCTError):  # one at a time, the file at fault is named
            return list(replace(first, shape=(len(files), *first.shape[1:])).decoded([b"", *frames])[:, None])
    return [each.read() for each in files]


def _decode(path: Path) -> np.ndarray:
    """GDCM is the faster, and alone knows lossless JPEG; pydicom knows whatever its plug-ins do."""
    try:
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    except RuntimeError:
        with warnings.catch_warnings(action="ignore"):
            return pixel_array(path)
