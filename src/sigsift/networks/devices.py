"""JAX's devices. Import JAX through this module."""

import os

from sigsift.errors import InputError

# XLA splits large sums over its threads, so their number would change the scores. It reads
# this once, when JAX first computes. Members run side by side, so no core is wasted.
os.environ.setdefault("PJRT_NPROC", "1")
# Take GPU memory as needed, not three quarters of it at once.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax  # noqa: E402


def find_device(name: str) -> "jax.Device":
    """The first "cpu" or "gpu"."""
    try:
        return jax.devices(name)[0]
    except RuntimeError as error:
        raise InputError(
            f"JAX finds no {name.upper()} here. Use --device cpu, or, on a machine with an NVIDIA "
            "GPU, run pip install '.[gpu]' in sigsift's source folder."
        ) from error


__all__ = ["find_device", "jax"]
