PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: install repro study test quick lint ui

install: .venv/installed

.venv/installed: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --editable '.[dev]'
	touch $@

# The short run that every merge needs, and the demo's two releases.
repro: install
	.venv/bin/dvc repro gap_track gap_demo_releases

# Every stage: also the recipe and the study of augmentations.
study: install
	.venv/bin/dvc repro

# Two files at a time, with a core each.
PYTEST = OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
test: install
	$(PYTEST)

# The files that train little and start no pipeline.
QUICK = contract corrections history masks measures more_formats reading_formats repair settling trend untrusted_data verdict
quick: install
	$(PYTEST) $(QUICK:%=tests/test_%.py)

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

ui: install
	.venv/bin/gapguard ui
