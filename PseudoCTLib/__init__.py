"""Pseudo-CT from MRI."""
