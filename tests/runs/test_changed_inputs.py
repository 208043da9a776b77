"""An input that changes is noticed, and what a crash leaves behind does no harm."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toy_analysis
from events_in_files import describe, toy, train, warned, write

from sigsift.errors import InputError
from sigsift.reading import blocks

pytestmark = pytest.mark.usefixtures("here")


def test_a_large_file_rewritten_with_its_size_and_an_older_time_is_noticed(rng):
    labels = np.arange(6000) % 2
    before, after = ([rng.bytes(1600) for _ in labels] for _ in range(2))
    weights = np.where(labels, 0.1, 1.0)
    columns = {"p": before, "event": np.arange(6000), "a": rng.normal(labels), "y": labels}
    table = pa.table(columns | {"weight": weights, "q": after})
    pq.write_table(table, "big.parquet", compression="none", use_dictionary=False)
    run = train(data="big.parquet", label="y", weight="weight", id="event", features=["a"])
    assert not warned(toy_analysis.assess(run, "same"), "big.parquet")

    with Path("big.parquet").open("r+b") as file:
        file.seek(file.read().find(weights[:200].tobytes()))
        file.write((2 * weights[:2000]).tobytes())
    os.utime("big.parquet", (0, 0))
    changed = toy_analysis.assess(run, "changed")
    assert warned(changed, "big.parquet")
    assert changed.metrics.samples["background"]["yield"] == pytest.approx(4000)


def test_an_input_that_is_replaced_during_predict_is_refused(monkeypatch):
    write(sig=toy(300, 1), bkg=toy(300, 0), new=toy(400, 0))
    run, read_block = train(data=describe()), blocks.BlockReader.block

    def replacing(reader, scope):
        if Path("new.root").exists():
            Path("new.root").replace("bkg.root")
        return read_block(reader, scope)

    monkeypatch.setattr(blocks.BlockReader, "block", replacing)
    with pytest.raises(InputError, match="bkg.root changed"):
        run.write_predictions("analysis.toml", "out.parquet", weights=True, jobs=1)
    assert not Path("out.parquet").exists()


def test_a_damaged_cache_of_machine_code_is_compiled_anew():
    Path("kernel.py").write_text(
        "from sigsift.tasks.compiling import entry_point\n"
        "@entry_point\ndef double(x):\n    return 2 * x\n"
    )
    command = [sys.executable, "-c", "import kernel; print(kernel.double(21))"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").resolve())}
    assert subprocess.check_output(command, env=environment) == b"42\n"
    cached = list(Path("cache").rglob("*.nb[ci]"))
    for path in cached:
        os.truncate(path, path.stat().st_size // 2)
    assert cached and subprocess.check_output(command, env=environment) == b"42\n"
