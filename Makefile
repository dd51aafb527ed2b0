PYTHON ?= python3
LOWEST_PYTHON ?= python3.11

.PHONY: demo quick test pytest lint docs lowest bench

# pip would spend minutes compiling every file that it installs. Python compiles only what is imported,
# and must be allowed to keep that, or each process starts by compiling it again.
INSTALL = install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

# The demo's environment holds the core alone, so it is small and has no torch.
demo: .venv-demo/installed
	.venv-demo/bin/repscope demo

# For every day: all but the simulations, the examples, and the tests that start processes.
quick: lint
	.venv/bin/pytest -n auto --dist worksteal -m "not slow"

test: lint docs pytest

pytest: .venv/installed
	.venv/bin/pytest -n auto --dist worksteal

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The manual as a site, in build/manual/site. A broken link fails it.
docs: .venv/installed
	.venv/bin/python -m manual

# The built wheel, with every dependency at its declared floor, in a fresh .venv-lowest.
lowest:
	$(LOWEST_PYTHON) .ci/lowest.py

bench: .venv/installed
	.venv/bin/python benchmarks/standard.py
	.venv/bin/python benchmarks/start.py
	.venv/bin/python benchmarks/metrics.py
	.venv/bin/python benchmarks/scale.py
	.venv/bin/python benchmarks/gallery.py
	.venv/bin/python benchmarks/study.py
	.venv/bin/python benchmarks/geometry.py
	.venv/bin/python benchmarks/monitor.py
	.venv/bin/python benchmarks/questions.py
	.venv/bin/python benchmarks/directions.py
	.venv/bin/python benchmarks/subjects.py
	.venv/bin/python benchmarks/searchlight.py
	.venv/bin/python benchmarks/moments.py
	.venv/bin/python benchmarks/loading.py
	.venv/bin/python benchmarks/trials.py

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip $(INSTALL) .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip $(INSTALL) ".[dev]"
	touch $@
