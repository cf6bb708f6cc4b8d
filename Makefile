# Each target makes its own virtual environment. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test torch test-pretrained test-spark test-consumers test-floors lint benchmark

demo: $(VENV)/has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist loadfile $(ARGS)

# PyTorch is large, so the tests that need it are skipped until this has run.
torch: $(VENV)/has-test
	$(BIN)/python -m pip install --quiet --disable-pip-version-check torch==2.13.0
	$(BIN)/python -c "import torch"

# Real text and image models, which are downloaded from the Hugging Face hub.
test-pretrained: torch $(VENV)/has-pretrained
	$(BIN)/pytest tests/pretrained $(ARGS)

# A real cluster of two executors on this machine, which needs Java 17 or newer.
test-spark: $(VENV)/has-spark-tests
	$(BIN)/pytest tests/spark $(ARGS)

# Libraries that compute with shap pin older packages, so they get an environment of their own.
test-consumers:
	$(MAKE) VENV=$(VENV)-consumers PIP_FLAGS=--no-compile $(VENV)-consumers/has-consumers
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV)-consumers/bin/pytest tests/integrations/consumers $(ARGS)

# The main tests again, on the oldest release of each library that pyproject.toml admits.
test-floors:
	mkdir -p build && $(PYTHON) tests/floors.py > build/floors.txt
	$(MAKE) VENV=$(VENV)-floors PIP_FLAGS="--no-compile -c build/floors.txt" $(VENV)-floors/has-floors
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV)-floors/bin/pytest -n auto --maxprocesses 8 --dist loadfile \
		-k "not cuda_host" $(addprefix tests/,batch cli data explainers models plots readers results treeshap) $(ARGS)

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: $(VENV)/has-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP_FLAGS) --editable ".[$*]"
	touch $@
