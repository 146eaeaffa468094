"""The ways to get HU from MR, behind one seam."""
