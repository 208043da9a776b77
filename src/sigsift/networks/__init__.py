"""Neural networks: one specification, and a Numba and a JAX trainer for it."""
