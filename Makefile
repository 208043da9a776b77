PYTHON ?= python3
BIN := .venv/bin
RUNTIMES := 1.14 1.18 1.19 1.20 1.21
LOWEST_TESTS := cli csv root layouts remote tables tasks onnx pyhf

.PHONY: setup demo docs runtimes test test-slow test-lowest lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[export,dask,hdf5,lhe,xrootd,dev]'
	touch $@

# The demo needs none of the extras.
$(BIN)/sigsift:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .

demo: $(BIN)/sigsift
	$(BIN)/sigsift demo

docs: setup
	$(BIN)/python tools/reference.py
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

runtimes: $(RUNTIMES:%=.venv/runtimes/%/installed)

# Old ONNX Runtimes, for the exports' tests. Python 3.10 is the last that 1.14 was built for.
.venv/runtimes/%/installed: | setup
	$(BIN)/uv venv --quiet --clear --no-project --python 3.10 $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) 'onnxruntime==$*.*' 'numpy<2'
	touch $@

.venv/lowest/installed: pyproject.toml | setup
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/python .ci/lowest.py > $(@D)/pins.txt
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $(@D)/pins.txt \
		--editable . hypothesis pytest pytest-xdist
	touch $@

test: setup
	$(BIN)/pytest -m 'not slow' --numprocesses 2

test-slow: setup
	$(BIN)/pytest -m slow --numprocesses 2

# Old libraries warn of what their own, newer dependencies have deprecated.
test-lowest: .venv/lowest/installed
	.venv/lowest/bin/pytest -m 'not slow' --numprocesses 2 -W ignore::DeprecationWarning \
		$(LOWEST_TESTS:%=tests/*/test_%.py)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
