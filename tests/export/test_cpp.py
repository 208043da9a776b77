"""`export --to cpp`, against `predict` on events that the export never saw."""

import shutil
import subprocess

import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose
from test_onnx import MODELS
from toy_analysis import HOSTILE, train, write_analysis

from sigsift import InputError, SigsiftError
from sigsift.export import cpp_header

pytestmark = pytest.mark.skipif(not cpp_header.compiler(), reason="There is no C++ compiler")

STRICT = ["-Wall", "-Wextra", "-Werror", "-Woverlength-strings", "-pthread"]
PROGRAM = """
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>
#include "one.h"
#include "one.h"
#include "two.h"
thread_local bool scoring = false;
void* operator new(std::size_t size) { if (scoring) std::abort(); return std::malloc(size); }
void operator delete(void* p) noexcept { std::free(p); }
void operator delete(void* p, std::size_t) noexcept { std::free(p); }
int main() {
  const float row[] = {1, 2, 100};
  float found[4];
  std::vector<std::thread> threads;
  for (float& own : found) threads.emplace_back([&] { scoring = true; own = my::one::score(row); scoring = false; });
  for (auto& thread : threads) thread.join();
  for (float own : found) if (own != sigsift_model::score(row)) return 1;
  std::printf("%s\\n%.9g\\n%.17g", my::one::input_names[0], found[0], my::one::cut);
}
"""
FRAME = """
#include "model.h"
void frame() {
  ROOT::EnableImplicitMT(2);
  ROOT::RDataFrame("events", "events.root")
    .Define("id", "static_cast<std::int64_t>(EventId)")
    .Define("bdt", "const float x[] = {COLUMNS}; return sigsift_model::score(x, &id);")
    .Snapshot("scored", "scored.root", {"EventId", "bdt"});
}
"""


@pytest.fixture
def frame(toy_frame):
    return toy_frame.drop(columns=["KaggleSet", "KaggleWeight"])


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "xgboost" else pytest.mark.slow) for n in MODELS]
)
def test_every_model_agrees_with_predict(name, frame, tmp_path):
    model, parameters = MODELS[name]
    run = train(
        frame[:800],
        tmp_path / "run",
        model=model,
        parameters=parameters,
        repeats=2,
        split="event-id",
    )
    assert run.export("cpp", tmp_path / "m.h")["agreeing"] >= 0.999
    rows, ids = frame[run.features].to_numpy(np.float32), frame[["EventId"]].to_numpy()
    command, header = cpp_header.compiler() + STRICT, (tmp_path / "m.h").read_text()
    [scores] = cpp_header.columns(command, header, "sigsift_model", 1, rows, ids, tmp_path)
    assert np.mean(np.abs(scores - run.predict(frame, jobs=1).score) <= 1e-4) >= 0.999


def test_two_headers_serve_many_threads_without_allocating_and_names_stay_text(tmp_path):
    run = train(write_analysis(tmp_path, hostile=True), tmp_path / "run", classes="groups")
    run.export("cpp", tmp_path / "one.h", name="my::one")
    run.export("cpp", tmp_path / "two.h")
    (tmp_path / "main.cpp").write_text(PROGRAM)
    subprocess.run(
        [*cpp_header.compiler(), "-std=c++17", "-pthread", "main.cpp"], cwd=tmp_path, check=True
    )
    name, score, cut = subprocess.check_output([tmp_path / "a.out"], text=True).splitlines()
    row = dict(zip([*run.features, "iso"], [[1], [2], [100], [0]], strict=True))
    assert (name, float(cut)) == (HOSTILE[0], run.cut)
    assert float(score) == pytest.approx(run.predict(row).score[0], abs=1e-6)
    assert cpp_header._literal('"??/\n') == r'"\042\077\077/\012"'


def test_a_bad_name_a_failing_compiler_and_none_at_all(frame, tmp_path, monkeypatch):
    run, path = train(frame[:800], tmp_path / "run"), tmp_path / "m.h"
    for name in ("", "1a", "a b", "int", "a::", "a{}"):
        with pytest.raises(InputError, match="namespace"):
            run.export("cpp", path, name=name)
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(SigsiftError, match="wasn't written"):
        run.export("cpp", path)
    assert not path.exists()
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "wasn't checked" in run.export("cpp", path)["summary"] and path.exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("root"), reason="There is no ROOT")
def test_rdataframe_scores_on_several_threads(frame, tmp_path):
    model, parameters = MODELS["auto"]
    run = train(frame[:800], tmp_path / "run", model=model, parameters=parameters, split="event-id")
    run.export("cpp", tmp_path / "model.h")
    events = frame[run.features].astype(np.float32).assign(EventId=frame.EventId)
    with uproot.recreate(tmp_path / "events.root") as file:
        file.mktree("events", events.dtypes.to_dict())
        for start in range(0, len(events), 250):  # each cluster is a task
            file["events"].extend(
                {name: own[start : start + 250].to_numpy() for name, own in events.items()}
            )
    (tmp_path / "frame.C").write_text(FRAME.replace("COLUMNS", ", ".join(run.features)))
    subprocess.run(["root", "-l", "-b", "-q", "frame.C"], cwd=tmp_path, check=True)
    with uproot.open(tmp_path / "scored.root") as file:
        found = file["scored"].arrays(library="pd").set_index("EventId").bdt
    assert_allclose(found[frame.EventId], run.predict(frame, jobs=1).score, atol=1e-4)


def test_two_models_of_one_name_stay_apart_in_a_program(frame, tmp_path):
    runs = [train(frame[n::4], tmp_path / str(n)) for n in range(2)]
    for number, run in enumerate(runs):
        run.export("cpp", tmp_path / f"{number}.h")
        function = f"float f{number}() {{ float x[30] = {{}}; return sigsift_model::score(x); }}"
        (tmp_path / f"{number}.cpp").write_text(f'#include "{number}.h"\n{function}')
    main = '#include <cstdio>\nfloat f0(), f1();\nint main() { std::printf("%g %g", f0(), f1()); }'
    (tmp_path / "main.cpp").write_text(main)
    subprocess.run(
        [*cpp_header.compiler(), "-std=c++17", "0.cpp", "1.cpp", "main.cpp"],
        cwd=tmp_path,
        check=True,
    )
    expected = [run.predict(dict.fromkeys(run.features, [0.0])).score[0] for run in runs]
    found = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    assert_allclose(list(map(float, found)), expected, atol=1e-5)
