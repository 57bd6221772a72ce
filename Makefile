# The first Python that DGL has wheels for.
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: run best test test-slow lint api generators bench validation comparison two-photons headline results weights

run: .venv/installed
	$(BIN)/python analysis.py --executor futures

best: .venv/installed
	$(BIN)/python analysis.py --preset hl-lhc --output results/best/two_leptons
	$(BIN)/python analysis.py --preset bbyy --output results/best/two_photons
	$(BIN)/python analysis.py combination results/best/two_leptons results/best/two_photons --output results/best/both

test: .venv/installed-dev
	$(PYTEST) -m "not slow and not generators"

test-slow: .venv/installed-dev
	$(PYTEST) -m "slow or generators"

api: .venv/installed
	$(BIN)/python -m docs.write_api

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generators: .venv/installed
	$(BIN)/python -m hh_analysis.simulation.install

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.limits $(LIMITS)
	$(BIN)/python -m benchmarks.optimizer
	$(BIN)/python -m benchmarks.datacard
	$(BIN)/python -m benchmarks.selection
	$(BIN)/python -m benchmarks.minimisers
	$(BIN)/python -m benchmarks.network
	$(BIN)/python -m benchmarks.commands

validation: .venv/installed
	$(BIN)/python -m benchmarks.validation

comparison: .venv/installed-dev
	$(BIN)/python -m benchmarks.comparison

two-photons: .venv/installed
	$(BIN)/python -m benchmarks.two_photons

headline: .venv/installed
	$(BIN)/python -m benchmarks.headline

results: validation comparison two-photons headline

weights: .venv/installed
	$(BIN)/python -m hh_analysis.workflow.production.remake_weights $(PRESETS) $(if $(START),--start-from $(START))

.venv/installed: pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "Python 3.11 or 3.12 is needed."; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@

.venv/installed-bench: .venv/installed-dev
	$(PIP) --editable '.[bench]'
	touch $@
