# Every target sets up what it needs. The one prerequisite besides Python is a C++ compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CONSTRAINTS ?= constraints.txt
# The build hook is for wheels. An editable installation compiles into the checkout instead.
INSTALL := HATCH_BUILD_NO_HOOKS=1 $(PIP_INSTALL) --constraint $(CONSTRAINTS)
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4
REFERENCE := results/reference
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-generic-cpu test-oldest-pandas test-minimum lint wheel-check verify bench bench-command bench-solver bench-chunking bench-auto \
	bench-classifiers bench-first-fit bench-interfaces bench-scale reproduce tables pins

run: $(VENV)/.installed
	$(BIN)/dgt run --dataset adult --method dgl

# Compile first, so that the test processes do not each do it.
test: $(VENV)/.installed-dev
	$(BIN)/dgt compile
	$(PYTEST)

test-generic-cpu: $(VENV)/.installed-dev
	NUMBA_CPU_NAME=generic $(BIN)/pytest --quiet tests/numerics/test_kernels.py

test-oldest-pandas: $(VENV)/.installed-dev
	$(PIP_INSTALL) --upgrade --no-deps --target $(VENV)/oldest-pandas pytz tzdata \
		$$($(BIN)/python .ci/list_minimum_versions.py | grep ^pandas)
	PYTHONPATH=$(abspath $(VENV))/oldest-pandas $(PYTEST) tests/readers

test-minimum:
	mkdir -p build
	$(PYTHON) .ci/list_minimum_versions.py > build/minimum.txt
	$(MAKE) test VENV=.venv-minimum CONSTRAINTS=build/minimum.txt

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: $(VENV)/.installed
	$(BIN)/dgt verify --results $(REFERENCE)

wheel-check: $(VENV)/.installed-dev
	bash .ci/try-wheel $(BIN)/python

bench: bench-command bench-solver bench-chunking

bench-command bench-solver bench-chunking bench-auto bench-classifiers bench-first-fit bench-interfaces bench-scale: \
		bench-%: $(VENV)/.installed-bench
	$(BIN)/python benchmarks/$(subst -,_,$*).py

reproduce: $(VENV)/.installed-dev
	for config in reference auto seeds sweep-l sweep-u chunking chunking-sweep; do \
		$(BIN)/dgt run --config $$config --pack $(REFERENCE) || exit; \
	done
	$(MAKE) tables

tables: $(VENV)/.installed
	$(BIN)/dgt table --results $(REFERENCE) --format markdown --out $(REFERENCE)/tables
	$(BIN)/dgt plot --results $(REFERENCE) --format png --out $(REFERENCE)/figures

pins: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Only a platform with no LibSVM wheel needs the compiler.
$(VENV)/.compiler-checked: | $(BIN)/python
	@echo 'int main() {}' | $(CXX) -fopenmp -x c++ -o /dev/null - 2>/dev/null \
		|| $(INSTALL) --only-binary :all: --no-deps libsvm-official liblinear-official 2>/dev/null \
		|| { echo "error: building LibSVM requires a C++ compiler with OpenMP; install g++ or set CXX" >&2; exit 1; }
	@touch $@

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/.compiler-checked
	$(INSTALL) --editable .
	$(BIN)/dgt compile
	touch $@

$(VENV)/.installed-dev $(VENV)/.installed-bench: $(VENV)/.installed-%: pyproject.toml constraints.txt | $(VENV)/.compiler-checked
	$(INSTALL) --editable ".[$*]"
	$(BIN)/dgt compile
	touch $@ $(VENV)/.installed
