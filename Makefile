PYTHON ?= python3
BIN := .venv/bin
RUNS := $(if $(DATA),$(DATA)/scaling)
BENCHMARKS := reduction.py library.py estimates.py predictions.py compensation.py compiled.py trace_speed.py diagnosis.py screening.py \
	comparisons.py simulation.py formulas.py explorer.py real_size.py study_models.py study_work.py two_parameters.py "forecasts.py $(RUNS)" \
	$(if $(DATA),"transfer.py $(RUNS)" "calibration.py $(DATA)/machines" "studies.py $(DATA)/studies") \
	$(if $(DATA),"gpu_collectives.py $(DATA)/gpu" "transformer.py $(DATA)/gpu/training.csv")

OLDEST ?= .venv-oldest

# Containers often set this. Every kernel and command that a test starts would then compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test quick test-oldest lint docs bench lessons

lab: .venv/.installed
	$(BIN)/pamelakit lab notebooks $(JUPYTER_OPTIONS)

# The workers fill the cores, so BLAS gets no threads. Reordering would leave the slow browser tests for last.
test: .venv/.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# Every package, without the lessons, the browser, real programs and the longest tests.
quick: .venv/.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest tests -m "not slow" -n 2 --dist loadfile

# The lessons run, but their saved outputs are not compared, since those come from the newest libraries.
test-oldest: $(OLDEST)/.installed
	OPENBLAS_NUM_THREADS=1 $(OLDEST)/bin/pytest $(or $(TESTS),tests) -m "not saved_outputs"

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Every page is read afresh, since Sphinx reports a page's warnings only when it reads that page.
docs: .venv/.installed
	rm -rf build/docs build/doctrees
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/doctrees . build/docs
	@echo "Open build/docs/index.html in a browser."

bench: .venv/.installed
	@missed=0; for run in $(BENCHMARKS); do $(BIN)/python benchmarks/$$run || missed=1; done; exit $$missed

lessons: .venv/.installed
	$(BIN)/python scripts/refresh_lessons.py

.venv/.installed: pyproject.toml $(wildcard labextension/static/*)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pamelakit needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@

# Each "name>=version" of pyproject.toml becomes name==version, so a bound that cannot be installed is an error too.
$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	sed -n 's/.*"\([a-z0-9-]\{1,\}\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet --no-compile --constraint $(OLDEST)/bounds.txt --editable ".[dev]"
	touch $@
