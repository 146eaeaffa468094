"""DICOM files from keywords and values. Bytes are written as they are, so a name is never encoded twice."""

import struct
from collections.abc import Mapping
from typing import Any

from pydicom import uid, valuerep

from PseudoCTLib.io.dicom.elements import BINARY_FORMATS, UNDEFINED_LENGTH, entry

# Derived from a UUID, which needs no registered root.
_IMPLEMENTATION_UID = "2.25.171305489217690433625174308851962047513"


def new_uid() -> str:
    return uid.generate_uid(prefix=None)


def encode_file(values: Mapping[str, Any], syntax: str = uid.ImplicitVRLittleEndian) -> bytes:
    """A whole file. Under any other syntax than the default, `PixelData` is compressed and encapsulated.

    A value is bytes, ASCII text, a number, a tuple of these, a list of items, or None for an empty one.
    """
    meta = _encode(
        {
            "FileMetaInformationVersion": b"\0\1",
            "MediaStorageSOPClassUID": values["SOPClassUID"],
            "MediaStorageSOPInstanceUID": values["SOPInstanceUID"],
            "TransferSyntaxUID": syntax,
            "ImplementationClassUID": _IMPLEMENTATION_UID,
        },
        explicit=True,
    )
    length = _encode({"FileMetaInformationGroupLength": len(meta)}, explicit=True)
    return b"".join([bytes(128), b"DICM", length, meta, _encode(values, syntax != uid.ImplicitVRLittleEndian)])


def _encode(values: Mapping[str, Any], explicit: bool) -> bytes:
    parts = []
    for keyword in sorted(values, key=entry):
        tag, vr = entry(keyword)
        vr = vr[:2]
        value = _value(values[keyword], vr, explicit)
        value += (b"\0" if vr in ("UI", "OB") else b" ") * (len(value) % 2)
        parts.append(struct.pack("<HH", *divmod(tag, 1 << 16)))
        if not explicit:
            parts.append(struct.pack("<I", len(value)))
        elif vr in valuerep.EXPLICIT_VR_LENGTH_32:
            parts.append(struct.pack("<2sxxI", vr.encode(), UNDEFINED_LENGTH if keyword == "PixelData" else len(value)))
        else:
            parts.append(struct.pack("<2sH", vr.encode(), len(value)))
        parts.append(value)
    return b"".join(parts)


def _value(value: Any, vr: str, explicit: bool) -> bytes:
    if value is None or isinstance(value, bytes):
        return value or b""
    if vr == "SQ":
        items = [_encode(item, explicit) for item in value]
        return b"".join(struct.pack("<HHI", 0xFFFE, 0xE000, len(item)) + item for item in items)
    several = value if isinstance(value, tuple) else (value,)
    if vr in BINARY_FORMATS:
        return struct.pack(f"<{len(several)}{BINARY_FORMATS[vr]}", *several)
    # Nine digits, a sign, a point and an exponent stay within a decimal string's 16 characters.
    return "\\".join(map("{:.9g}".format if vr == "DS" else str, several)).encode("ascii")
