# Each target sets up all that it needs in .venv, given Python and Rust.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src python -name '*.rs' -o -name '*.py*' -not -name '*.pyc')

.PHONY: demo test lint bench

demo: .venv/extra-plot .venv/group-demo
	$(BIN)/python examples/demo.py

test: .venv/extra-all .venv/group-test
	cargo test --locked
	$(BIN)/python -m pytest

lint: .venv/extra-all .venv/group-lint
	cargo fmt --check
	rustfmt --check --edition 2024 fuzz/*.rs
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --locked --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA=directory adds the real data sets. ARGS selects cases, as in ARGS="small low".
bench: .venv/extra-all .venv-baselines/installed
	$(BIN)/python benches/python compare --baseline-python .venv-baselines/bin/python \
		$(if $(DATA),--data "$(DATA)") $(ARGS)

.venv-baselines/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --group bench-baselines
	touch $@

.venv/pip:
	$(PYTHON) -m venv .venv
	touch $@

.venv/extra-%: .venv/pip $(SOURCES)
	@echo "Building the release wheel; the first time takes a few minutes"
	$(INSTALL) ".[$*]"
	touch $@

.venv/group-%: .venv/pip pyproject.toml
	$(INSTALL) --group $*
	touch $@
