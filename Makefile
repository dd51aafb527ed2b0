PYTHON ?= python3
LOWEST_PYTHON ?= python3.11

.PHONY: demo test lint lowest bench

# The demo's environment holds the core alone, so it is small and has no torch.
demo: .venv-demo/installed
	.venv-demo/bin/repscope demo

test: lint
	.venv/bin/pytest -n auto --dist worksteal

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Every dependency at its declared floor, in a fresh .venv-lowest.
lowest:
	$(LOWEST_PYTHON) .ci/lowest.py

bench: .venv/installed
	.venv/bin/python benchmarks/standard.py
	.venv/bin/python benchmarks/start.py
	.venv/bin/python benchmarks/metrics.py
	.venv/bin/python benchmarks/scale.py
	.venv/bin/python benchmarks/study.py
	.venv/bin/python benchmarks/geometry.py
	.venv/bin/python benchmarks/questions.py
	.venv/bin/python benchmarks/subjects.py
	.venv/bin/python benchmarks/moments.py
	.venv/bin/python benchmarks/loading.py
	.venv/bin/python benchmarks/trials.py

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[dev]"
	touch $@
