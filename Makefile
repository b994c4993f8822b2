# `make run` and `make test` need only Python 3.11 or newer. They set up the rest in .venv.
PYTHON ?= python3
# The release that the project is tested with. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: run test lint wheel-test benchmark model screenshot

run: .venv/installed
	@sh .ci/screen-packages window
	$(BIN)/stainseg demo

test: .venv/installed
	@sh .ci/screen-packages virtual
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate --imports napari.yaml

wheel-test: .venv/installed
	TORCH='$(TORCH)' bash .ci/wheel-test

benchmark: .venv-bench/installed
	.venv-bench/bin/python benchmarks/run.py $(DATA) $(ONLY)

model: .venv/installed
	$(BIN)/python -m napari_stainseg.training.default_model $(DATA)/nuclei checkpoints/default.safetensors

screenshot: .venv/installed
	xvfb-run -a -s '-screen 0 1600x1000x24' $(BIN)/python docs/screenshots.py $(DATA)

.venv/installed: pyproject.toml napari.yaml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install '$(TORCH)' -e '.[qt,dev]'
	touch $@

# The peers live apart: some are copyleft, and some pin old releases of torch.
.venv-bench/installed: pyproject.toml benchmarks/peers.txt benchmarks/peers-no-deps.txt
	test -x .venv-bench/bin/pip || $(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install '$(TORCH)' -e '.[qt]' -r benchmarks/peers.txt
	.venv-bench/bin/python -m pip install --no-deps -r benchmarks/peers-no-deps.txt
	touch $@
