"""A synthetic female pelvis with MR, CT and known answers: sample data, and the ground of the tests."""
