"""Finding where each point of MR1 lies in another image of the same patient."""
