"""JAX's devices. Import JAX through this module."""

import hashlib
import os
import warnings
from contextlib import suppress

from llvmlite import binding

from sigsift.errors import InputError
from sigsift.storage.cache import cache_folder

# XLA splits large sums over its threads, so their number would change the scores. It reads
# this once, when JAX first computes. Members run side by side, so no core is wasted.
os.environ.setdefault("PJRT_NPROC", "1")
# Take GPU memory as needed, not three quarters of it at once.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax  # noqa: E402


def _keep_compiled_code() -> None:
    """In a folder for each kind of CPU, since a farm's nodes may share their home."""
    features = hashlib.sha256(binding.get_host_cpu_features().flatten().encode()).hexdigest()
    with suppress(OSError):  # without a cache, each process compiles for itself
        (folder := cache_folder() / "compiled" / features[:12]).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
            # A killed job may leave an entry half written, which only costs its compilation.
            warnings.filterwarnings(
                "ignore", "Error (reading|writing) persistent compilation cache"
            )


if not jax.config.values["jax_compilation_cache_dir"]:
    _keep_compiled_code()


def find_device(name: str) -> "jax.Device":
    """Return the first "cpu" or "gpu"."""
    try:
        return jax.devices(name)[0]
    except RuntimeError as error:
        raise InputError(
            f"JAX finds no {name.upper()} here. Use --device cpu, or, on a machine with an NVIDIA "
            "GPU, run pip install '.[gpu]' in sigsift's source folder."
        ) from error


__all__ = ["find_device", "jax"]
