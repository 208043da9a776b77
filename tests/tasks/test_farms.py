"""A batch job: granted cores and memory, NFS, a read-only install, and the signal that ends it."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest

import sigsift
from sigsift.analysis.limits import MEMORY_VARIABLE, memory_limit
from sigsift.cleanup import on_termination, scratch_folder, uninterrupted
from sigsift.tasks import progress, resources
from sigsift.tasks.runners import LocalRunner, gather, job_count

V1 = "36 27 0:32 {root} {folder} rw,relatime shared:9 - cgroup cgroup rw,cpu,memory\n"
V2 = "36 27 0:32 {root} {folder} rw,relatime shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A machine of 64 cores, and a function that puts this process in its cgroups."""
    for name in (*resources._GRANTS, "OMP_NUM_THREADS", "_CONDOR_MACHINE_AD", MEMORY_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "_PROC", tmp_path)

    def join(mount, root, files):
        own = "0::" if mount == V2 else "4:cpu,memory:"
        (tmp_path / "cgroup").write_text(f"9:pids:/other\n{own}/batch/job/step\n")
        (tmp_path / "mountinfo").write_text(mount.format(root=root, folder=tmp_path / "fs"))
        for name, content in files.items():
            (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "fs" / name).write_text(f"{content}\n")

    return join


@pytest.mark.parametrize(
    ("variables", "cores"),
    [
        ({}, 64),
        ({"OMP_NUM_THREADS": "4"}, 4),
        ({"OMP_THREAD_LIMIT": "4", "SLURM_CPUS_ON_NODE": "32"}, 4),  # a pilot job inside another
        ({"SLURM_CPUS_PER_TASK": "8", "OMP_NUM_THREADS": "1"}, 8),
        ({"NSLOTS": "3"}, 3),
        ({"LSB_DJOB_NUMPROC": "128"}, 64),
        ({"PYTHON_CPU_COUNT": "default", "NCPUS": "0"}, 64),
    ],
    ids=str,
)
def test_all_cores_are_those_granted(variables, cores, node, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [job_count(jobs) for jobs in (-1, -2, -100, 5, None)] == [cores, cores - 1, 1, 5, 1]


def test_htcondors_slot_is_a_grant(node, tmp_path, monkeypatch):
    (tmp_path / "ad").write_text("TotalCpus = 48\nDetectedCpus = 1\nCpus = 6\nCpusBusy = 2\n")
    monkeypatch.setenv("_CONDOR_MACHINE_AD", str(tmp_path / "ad"))
    assert job_count(-1) == 6


@pytest.mark.parametrize(
    ("mount", "root", "files"),
    [
        (V2, "/", {
            "batch/memory.max": 900_000_000, "batch/job/memory.max": 400_000_000,
            "batch/job/step/memory.max": "max", "batch/other/memory.max": 1000,
            "batch/job/cpu.max": "250000 100000", "batch/job/step/cpu.max": "max 100000",
        }),
        (V1, "/", {
            "memory.limit_in_bytes": 2**63 - 4096, "batch/job/memory.limit_in_bytes": 400_000_000,
            "cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100_000,
            "batch/cpu.cfs_quota_us": 300_000, "batch/cpu.cfs_period_us": 100_000,
        }),
        (V2, "/batch/job", {"step/memory.high": 400_000_000, "cpu.max": "300000 100000"}),
    ],
    ids=["version 2", "version 1", "container"],
)  # fmt: skip
def test_the_tightest_cgroup_sets_the_limits(mount, root, files, node):
    assert memory_limit() == psutil.virtual_memory().total / 4
    node(mount, root, files)
    assert (memory_limit(), job_count(-1)) == (100_000_000, 3)


def test_no_folder_is_removed_while_its_files_are_open(tmp_path, monkeypatch):
    """NFS keeps a deleted file until it is closed, and so refuses to remove the folder."""
    removed, held, rmtree = [], [], shutil.rmtree

    def watched(folder, *arguments, **options):
        removed.append(Path(folder).name)
        for process in (own := psutil.Process(), *own.children()):
            files = process.open_files() + process.memory_maps()
            held.extend(file.path for file in files if file.path.startswith(str(folder)))
        rmtree(folder, *arguments, **options)

    def work(shared, task):
        progress.report(0.5)
        return isinstance(shared, np.memmap)

    monkeypatch.setattr(shutil, "rmtree", watched)
    assert all(gather(LocalRunner(2), work, np.zeros(1_000_000), range(3)))
    assert any(name.startswith("sigsift-") for name in removed)
    assert held == []


def test_a_folder_that_stays_fails_no_work(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOTEMPTY, "Directory not empty")

    with monkeypatch.context() as patch, scratch_folder(tmp_path) as folder:
        patch.setattr(os, "rmdir", refuse)
    assert folder.is_dir()


def test_a_killed_worker_is_explained():
    with pytest.raises(ChildProcessError, match="memory"):
        gather(LocalRunner(2), lambda *_: signal.raise_signal(signal.SIGKILL), None, range(2))


def test_a_programs_own_handlers_stay():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with on_termination():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_thread_may_use_scratch_too():
    def use():
        with scratch_folder() as folder:
            return folder

    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(use).result().exists()


def stop(arguments, folder, sign, number=signal.SIGTERM, group=False):
    """Signal a program once the file `sign` exists, check that it left nothing, and give its log."""
    (scratch := folder / "tmp").mkdir()
    variables = os.environ | {"TMPDIR": str(scratch), "JOBLIB_TEMP_FOLDER": str(scratch)}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=variables, stderr=subprocess.PIPE, text=True,
        start_new_session=True,
    ) as process:  # fmt: skip
        while not any(folder.glob(sign)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        (os.killpg if group else os.kill)(process.pid, number)
        log = process.communicate(timeout=120)[1]  # an orphan would keep the pipe open
    assert process.returncode == -number, log
    assert list(scratch.iterdir()) == list(folder.rglob(".partial-*")) == []
    return log


WRITING = """
import itertools, pathlib, signal, numpy
from sigsift.tables.writers import write_table
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
write_table(pathlib.Path("out.csv"), itertools.repeat({"x": numpy.zeros(1)}))
"""
WORKING = """
import time, numpy
from sigsift.tasks.runners import LocalRunner, gather
work = lambda shared, task: (open(f"began-{task}", "w").close(), time.sleep(600))
gather(LocalRunner(2), work, numpy.zeros(1_000_000), range(4))
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_a_write_leaves_the_old_file(number, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    stop(["-c", WRITING], tmp_path, ".partial-*", number)
    assert (tmp_path / "out.csv").read_text() == "old"


IN_A_DESTRUCTOR = """
import time
from sigsift.cleanup import scratch_folder
class Slow:
    def __del__(self):
        open("began", "w").close(), time.sleep(600)
with scratch_folder():
    Slow()
    time.sleep(600)
"""


def test_a_signal_waits_for_a_block_that_cannot_take_it():
    steps = []
    previous = signal.signal(signal.SIGTERM, lambda *_: steps.append("signal"))
    with uninterrupted():
        signal.raise_signal(signal.SIGTERM)
        steps.append("block")
    signal.signal(signal.SIGTERM, previous)
    assert steps == ["block", "signal"]


def test_a_signal_in_a_destructor_still_stops_the_work(tmp_path):
    assert stop(["-c", IN_A_DESTRUCTOR], tmp_path, "began") == ""


@pytest.mark.parametrize("group", [False, True])
def test_a_signal_leaves_no_worker(group, tmp_path):
    stop(["-c", WORKING], tmp_path, "began-1", group=group)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_stopped_training_says_what_it_saved(jobs, toy_frame, tmp_path):
    toy_frame.to_parquet(tmp_path / "events.parquet")
    command = f"-m sigsift train events.parquet -o run --model xgboost --repeats 20 --jobs {jobs}"
    log = stop(command.split(), tmp_path, "run/members/0*")
    assert "Traceback" not in log and "leaked" not in log
    assert f"Stopped, with {len(list(tmp_path.glob('run/members/0*')))} of the 100 members" in log


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"NUMBA_ENABLE_AVX": "0"}, False),
        ({"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": ""}, True),
        ({"NUMBA_CPU_FEATURES": "+avx512f,-avx2"}, False),
    ],
    ids=str,
)
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="These are x86's features")
def test_the_kernel_takes_the_instructions_that_numba_may_use(variables, expected):
    """On a host that claims AVX-512, since any other instruction would abort in LLVM."""
    code = """
from llvmlite import binding
features = binding.get_host_cpu_features()
features["avx512f"] = True
binding.get_host_cpu_features = lambda: features
from sigsift.networks.simd import has_avx512
print(has_avx512())
"""
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)
    assert printed.decode().strip() == str(expected)


@pytest.mark.slow
def test_melis_trains_without_a_writable_cache_or_avx(toy_frame, tmp_path):
    """A file stands where each cache would be, which stops root as permissions wouldn't."""
    install = shutil.copytree(
        Path(sigsift.__file__).parent,
        tmp_path / "sigsift",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    toy_frame.to_parquet(tmp_path / "events.parquet")
    caches = ("XDG_", "NUMBA_", "MPLCONFIGDIR")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(caches)}
    variables |= {"HOME": os.devnull, "NUMBA_ENABLE_AVX": "0"}
    command = "-m sigsift train events.parquet -o run --model melis --repeats 1 --jobs 1"
    command += " --set hidden=48,48 --set epochs=20 --set initial_deviation=0.2 --resamples 100"
    subprocess.run([sys.executable, *command.split()], cwd=tmp_path, env=variables, check=True)
    assert sigsift.load(tmp_path / "run").metrics.auc > 0.7
    assert (tmp_path / "run" / "report.html").exists()
