# Each target sets up what it needs in .venv, and installs again only when pyproject.toml has changed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# More arguments for pytest, as in: make test ARGS="tests/sim -x"
ARGS ?=

.PHONY: help install demo test test-slow lint warm
.NOTPARALLEL:

help:
	@echo "make demo       run the quickstart study and write its report"
	@echo "make install    only install the command, as $(BIN)/codesign"
	@echo "make test       the quick tests"
	@echo "make test-slow  the long tests, and those that download or need an extra"
	@echo "make lint       ruff, mypy and the import rules"

install: $(VENV)/.installed

demo: $(VENV)/.installed
	$(BIN)/codesign sweep studies/quickstart.yaml

test: warm
	$(BIN)/pytest -n auto -m "not slow" $(ARGS)

# The PyTorch tests skip unless you install torch yourself: its default build brings several GB of CUDA libraries.
test-slow: $(VENV)/.installed-extras warm
	$(BIN)/pytest -n auto --dist loadfile -m slow -ra $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Fill Numba's cache once, or every test process would compile the same code.
warm: $(VENV)/.installed-dev
	$(BIN)/python -m tests.warm

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "codesign needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-extras: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev,browser,cluster,jax,notebooks,tflite]"
	@touch $@ $(VENV)/.installed-dev $(VENV)/.installed
