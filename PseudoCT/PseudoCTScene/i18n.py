"""Slicer's translations, where there is an application to give them."""

try:
    from slicer.i18n import tr as _
except ImportError:
    _ = str

__all__ = ["_"]
