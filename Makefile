PYTHON ?= python3
# The CPU build of PyTorch where pip is offered one; to choose it: TORCH="torch --index-url URL"
TORCH ?= torch==2.13.0

.PHONY: install install-all demo test lint test-all verify bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[test]"
	touch $@

install-all: .venv/installed-all

.venv/installed-all: .venv/installed
	.venv/bin/python -m pip install --quiet $(TORCH)
	.venv/bin/python -m pip install --quiet --editable ".[test-all]"
	touch $@

demo: install
	.venv/bin/zicheck sample_data/demo.h5ad --by batch --out results --force

test: install
	.venv/bin/pytest

lint: install
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

test-all: install-all
	.venv/bin/pytest -m extras

verify: install
	.venv/bin/python -m verification $(PARTS)

bench: install
	.venv/bin/python -m benchmarks $(PARTS)
