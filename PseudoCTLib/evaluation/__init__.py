"""Scores, cross-validation and dose comparison."""
