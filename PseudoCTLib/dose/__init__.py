"""Photon dose for comparing two CTs, and the measures that compare two doses. For screening, never treatment."""
