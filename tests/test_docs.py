"""The examples of each page run, in order, in an empty folder. A `text` block doesn't."""

import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import reference

import sigsift
from sigsift.assessment.metrics import Metrics
from sigsift.folds import hashed_folds, keys_of, reduce_ids

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TOML_NAME = re.compile(r"# (\S+\.toml)\n")
# Within a page, Python blocks share their names, so one process runs all the steps.
DRIVER = """
import pathlib, subprocess
names = {{"__name__": "__main__"}}
for kind, text in {steps!r}:
    if kind == "python":
        exec(compile(text, text, "exec"), names)
    elif kind == "sh":
        subprocess.run(["sh", "-exc", text], check=True)
    else:
        pathlib.Path(kind).write_text(text)
"""


def steps(page):
    """Pairs of "sh", "python" or a TOML file's name, and the block's text."""
    for language, text in BLOCK.findall(page.read_text()):
        lines = filter(None, text.replace("\\\n", " ").splitlines())
        if language == "python" or (
            language == "sh" and all(line.startswith("sigsift") for line in lines)
        ):
            yield language, text
        elif language == "toml" and (name := TOML_NAME.match(text)):
            yield name[1], text


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if any(steps(p))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", DRIVER.format(steps=list(steps(page)))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "SIGSIFT_CACHE": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_every_field_of_the_metrics_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [field.name for field in fields(Metrics) if f"`{field.name}`" not in page] == []


def test_the_generated_pages_are_up_to_date():
    assert [path.name for path, text in reference.pages().items() if path.read_text() != text] == []


def test_every_public_name_is_in_the_python_reference():
    names = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert sorted(names) == sorted(sigsift.__all__)


def test_the_documented_hash_is_the_real_one(rng):
    names = {}
    exec(dict(steps(ROOT / "docs" / "significance.md"))["python"], names)
    fold, absorb, P, A, B = (names[name] for name in ("fold", "absorb", "P", "A", "B"))
    columns = rng.integers(-(2**63), 2**63, (2, 50))
    keys = [absorb(row, A) * P + absorb(row, B) for row in columns.T.tolist()]
    folds = hashed_folds(reduce_ids(list(columns)), 5, 3, 7)
    assert folds.tolist() == [fold(key, 5, 3, 7) for key in keys]
    parts = [-2, 3 * 2**58, 2**53, 0]
    assert keys_of(np.float32([[-1.25, np.nan]]))[0] == absorb(parts, A)
