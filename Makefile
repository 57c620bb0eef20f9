PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install quick test lint bench conda-pins

demo: .venv/.installed
	$(BIN)/snakemake --cores all

install: .venv/.installed

# Each test process has one thread, as two that share cores stall each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

quick: .venv/.development
	$(BIN)/ruff check .
	$(PYTEST) -m "not slow" --quiet

test: lint
	$(PYTEST)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

bench: .venv/.installed
	$(BIN)/pip install --quiet -r envs/benchmarks.txt
	$(BIN)/python benchmarks/epochs.py
	$(BIN)/python benchmarks/stages.py
	$(BIN)/python benchmarks/components.py

# LESIONFLOW_TORCH picks a build of PyTorch (see docs/gpu.md). A new choice installs again.
CHOICE := $(LESIONFLOW_TORCH:%=.venv/.torch-%)

.venv/.torch-%:
	mkdir -p .venv
	rm -f .venv/.torch-*
	touch $@

.venv/.installed: envs/requirements.txt pyproject.toml $(CHOICE)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r envs/requirements.txt $(if $(CHOICE),-r envs/torch.txt)
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/.development: envs/development.txt .venv/.installed
	$(BIN)/pip install --quiet -r envs/development.txt
	touch $@

# Snakemake copies this file elsewhere before conda reads it, so it cannot refer to the pins.
conda-pins:
	{ echo '# Written by `make conda-pins` from requirements.txt.'; \
	  printf 'channels:\n  - conda-forge\ndependencies:\n  - python=3.11\n  - pip\n  - pip:\n'; \
	  sed -n 's/^[a-z]/      - &/p' envs/requirements.txt; } > envs/lesionflow.yaml
