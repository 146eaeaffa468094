"""The guard: is this patient one that the model can be trusted on?"""
