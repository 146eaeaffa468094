"""Whole jobs, files in and files out, shared by the command line and Slicer."""
