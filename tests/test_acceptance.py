"""The command as a user meets it: on real events, and installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sigsift(*arguments):
    return json.loads(python("-m", "sigsift", *arguments, "--json"))


def test_melis_reaches_the_reference_auc_and_its_submission_is_accepted(real_events, tmp_path):
    run, submission = tmp_path / "run", tmp_path / "submission.csv"
    options = ["--model", "melis", "--folds", 2, "--repeats", 2, "--set", "epochs=30"]
    metrics = sigsift("train", real_events, "-o", run, *options)
    assert 0.929 <= metrics["auc"] < 0.945  # any higher is a leak
    assert not metrics["simulated"]
    sigsift("predict", run, real_events, "-o", submission, "--kaggle")
    (result,) = sigsift("score", submission, real_events).values()
    assert result["ams"] > 2


def wheel(folder):
    python("-m", "build", "--wheel", "--outdir", folder / "dist", ROOT)
    return next((folder / "dist").glob("*.whl"))


def git_url(_):
    """Of the last commit, so it shows a file that was never added."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this isn't a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_runs_the_demo(package, tmp_path):
    """The dependencies are this environment's; sigsift itself is the installed one."""
    target = tmp_path / "installed"
    python("-m", "pip", "install", "--no-deps", "--target", target, package(tmp_path))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    imported = python("-c", "import sigsift; print(sigsift.__file__)", **outside)
    assert Path(imported.strip()).is_relative_to(target)
    metrics = json.loads(python(target / "bin" / "sigsift", "demo", "--json", **outside))
    assert metrics["simulated"]
    assert metrics["auc"] > 0.85
    assert "SIMULATED" in (tmp_path / "sigsift-demo" / "report.html").read_text()
