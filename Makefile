# Each target sets up .venv by itself, with Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
MARKS ?= not slow
BIN := $(VENV)/bin
# Ray takes three times as long to start without compiled bytecode.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable

.PHONY: demo test test-all test-install lint benchmarks

demo: $(VENV)/models.installed
	rm -f build/nmda.hint*
	$(BIN)/hint-adaptive run examples/nmda/study.toml --store build/nmda.hint
	$(BIN)/hint-adaptive report build/nmda.hint --html build/nmda.html

# The tests start many processes, and with PYTHONDONTWRITEBYTECODE each would compile the package anew.
test: $(VENV)/test.installed
	$(BIN)/python -m compileall -q hint_adaptive
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m "$(MARKS)"

test-all:
	$(MAKE) test MARKS=

# A wheel and a git URL, on Python 3.11 and 3.13 if they are on the PATH. test-all includes it.
test-install: $(VENV)/test.installed
	$(BIN)/python -m pytest tests/test_installing.py

lint: $(VENV)/test.installed $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/benchmarks.installed
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.dense

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/%.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) '.[$*]'
	touch $@
