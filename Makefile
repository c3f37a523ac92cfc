# Each target sets up all that it needs in .venv, given Python and Rust.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet
# One worker for each file, so that a module's browser or Dask cluster starts once.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --dist loadfile
BUILD_INPUTS := Cargo.toml Cargo.lock pyproject.toml $(shell find src -name '*.rs')

.PHONY: demo test quick-python quick-rust lint bench

demo: .venv/extra-plot .venv/group-demo
	$(BIN)/python examples/demo.py

test: .venv/extra-all .venv/group-test
	cargo test --locked
	$(PYTEST)

# ARGS selects tests, as in ARGS=tests/python/hdbscan.
quick-python: .venv/extra-all .venv/group-test
	$(PYTEST) -m "not slow" $(ARGS)

# The unit tests, without the property tests and the doctests. ARGS is a substring of their names.
quick-rust:
	cargo test --locked --lib $(ARGS)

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

# The install is editable, so a change to the Python sources rebuilds nothing.
.venv/extra-%: .venv/pip $(BUILD_INPUTS)
	@echo "Building the extension module in release mode; the first time takes a few minutes"
	$(INSTALL) --editable ".[$*]"
	touch $@

.venv/group-%: .venv/pip pyproject.toml
	$(INSTALL) --group $*
	touch $@
