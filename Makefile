PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
STUDY_DATA := $(if $(REPBENCH_TEST_DATA),$(REPBENCH_TEST_DATA)/)physionet-2012
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
SLURM := slurmctld slurmd slurm-client munge

.PHONY: install demo study test test-workflow test-all test-floors test-gpu bench bench-scale bench-gpu test-slurm install-slurm lint format lock envs rulegraph

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "repbench needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: install
	$(BIN)/snakemake all --cores $(CORES) --config 'experiments=[planted,exp1,exp2,exp3]'
	@echo "Done: see results/report.html. The data is synthetic."

study: install
	$(BIN)/snakemake all --cores $(CORES) --config data="$(STUDY_DATA)" size=small 'experiments=[frontier]'
	@echo "Done: see results/report.html."

test: install
	$(PYTEST)

test-workflow: install
	$(PYTEST) -m 'workflow and not slurm'

test-all: test test-workflow

# The quick tests on the lowest versions that pyproject.toml admits, in an environment that is deleted afterwards.
test-floors:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch"; \
	"$$scratch/bin/python" -m pip install --quiet uv; \
	"$$scratch/bin/uv" pip install --python "$$scratch" --resolution lowest-direct --requirement pyproject.toml; \
	"$$scratch/bin/uv" pip install --python "$$scratch" $$(grep -E '^(hypothesis|meds-evaluation|pytest|pytest-xdist)==' requirements.lock); \
	PYTHONPATH="$(CURDIR)/src" "$$scratch/bin/pytest" $(TESTS)

bench: install
	$(BIN)/python -m benchmarks

bench-scale: install
	$(BIN)/python -m benchmarks.scale

bench-gpu: install
	$(BIN)/python -m benchmarks.gpu

test-gpu: install
	$(BIN)/pytest --confcutdir tests/gpu tests/gpu

test-slurm: install install-slurm
	$(BIN)/pytest -m slurm

install-slurm:
	PATH="$$PATH:/usr/sbin"; which slurmctld slurmd munged sbatch >/dev/null || { \
		$(AS_ROOT) apt-get update --quiet && \
		$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends $(SLURM); }

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow/rules

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt Snakefile workflow/rules

rulegraph: install
	$(BIN)/snakemake --rulegraph | dot -Tsvg -Gconcentrate=true -Gnodesep=0.15 -Granksep=0.4 > docs/rulegraph.svg

# CUDA's libraries are left to torch's own pins, so that one lock file serves CPU and GPU builds.
lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]' "$$(grep '^torch==' requirements.lock)"
	$(BIN)/python -m pip freeze --exclude-editable | grep -Ev '^(nvidia-|cuda-|triton)' | sed 's/+.*//' > requirements.lock
	$(MAKE) envs

# Snakemake copies an environment file before it uses it, so the pins must stand in the file itself.
envs:
	for file in envs/cpu.yaml envs/gpu.yaml; do \
		sed -i '/^      - .*==/d' $$file && sed 's/^/      - /' requirements.lock >> $$file; \
	done
