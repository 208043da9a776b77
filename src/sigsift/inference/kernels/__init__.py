"""The loops of the likelihood and its minimiser, which Numba compiles on their first use."""
