"""The cores and the memory that this job may use, which on a batch farm aren't the machine's."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path

import joblib
from threadpoolctl import ThreadpoolController

# HTCondor sets the first two; then come Slurm, Grid Engine, LSF, PBS Pro and Torque.
_GRANTS = (
    "PYTHON_CPU_COUNT", "OMP_THREAD_LIMIT", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE",
    "NSLOTS", "LSB_DJOB_NUMPROC", "NCPUS", "PBS_NUM_PPN",
)  # fmt: skip
_PROC = Path("/proc/self")


def usable_cores() -> int:
    """Return the least of the CPU affinity, a cgroup's quota and a batch system's grant.

    As for `nproc`, `OMP_NUM_THREADS` is a grant too, but only where there is no other: in a job
    of several cores, people set it to 1 to leave those cores to processes.
    """
    slot = _read(Path(os.environ.get("_CONDOR_MACHINE_AD", os.devnull)))
    granted = _counts(
        *(os.environ.get(name, "") for name in _GRANTS), *re.findall(r"(?im)^Cpus *= *(\d+)", slot)
    )
    granted = granted or _counts(os.environ.get("OMP_NUM_THREADS", ""))
    return min([joblib.cpu_count(), *granted, *_quotas()])


def usable_memory() -> int:
    """Return the bytes of the machine, or of the tightest cgroup around this process."""
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = _counts(*(_read(group / name) for group in _cgroups("memory") for name in names))
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _quotas() -> Iterator[int]:
    for group in _cgroups("cpu"):
        files = (group / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        match _counts(*" ".join(map(_read, files)).split()):
            case [quota, period]:
                yield math.ceil(quota / period)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folder of this process's cgroup and of each one above it, in versions 1 and 2."""
    memberships = re.findall(r"(?m)^\d+:([^:]*):(.*)$", _read(_PROC / "cgroup"))
    by_controller = {name: Path(path) for names, path in memberships for name in names.split(",")}
    mounts = re.findall(
        r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", _read(_PROC / "mountinfo")
    )
    for root, mount, version, options in mounts:
        if version == "cgroup2" or controller in options.split(","):
            path = by_controller.get("" if version == "cgroup2" else controller, Path(root))
            # A container may have only a branch of the hierarchy mounted.
            below = path.relative_to(root) if path.is_relative_to(root) else Path()
            yield from (mount / part for part in (below, *below.parents))


def _counts(*texts: str) -> list[int]:
    """The positive whole numbers. No limit is written as nothing, `max` or -1."""
    return [int(text) for text in texts if text.strip().isdecimal() and int(text)]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def one_thread() -> AbstractContextManager[object]:
    """Hold BLAS and OpenMP to one thread in a block, so that no sum depends on the number of cores."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only a further import can bring a new one."""
    return ThreadpoolController()
