# `make demo` and `make test` set up all that they need, in .venv, from Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile all the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs benchmark

demo: .venv/installed
	$(BIN)/gramline demo

test: .venv/installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/python docs/reference.py docs/reference

benchmark: .venv/installed-peers .venv/installed-alone
	PATH="$(abspath $(BIN)):$$PATH" GRAMLINE_PYTHON="$(abspath .venv/alone/bin/python)" \
		$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e ".[cluster,hunspell,postgres,sklearn]" --group test --group lint
	touch $@ .venv/installed

.venv/installed-peers: .venv/installed-test
	$(INSTALL) --group test-oracles --group peers
	$(INSTALL) --group peers-alone --no-deps
	touch $@

.venv/installed-alone: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/alone
	$(BIN)/uv pip install --quiet --python .venv/alone/bin/python -e ".[cluster]"
	touch $@
