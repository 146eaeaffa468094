"""DICOM in and out. See docs/dicom.md."""
