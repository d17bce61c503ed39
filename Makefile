# Needs only Python 3.11+ and make: uv is installed into .tools, and the project into .venv.
PYTHON ?= python3
JOBS ?= 3
UV := .tools/bin/uv
BIN := .venv/bin

# Tests start many interpreters, which should not each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo docs reference lint test test-slow test-engines test-kubernetes test-live test-slurm soak placebo bench simulation

install: .venv/.installed

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet 'uv==0.13.*'

.venv/.installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --quiet --python .tools/bin/python
	touch $@

demo: install
	$(BIN)/python examples/demo.py

# The theme prints a notice about another major version of MkDocs, which is not the one in use.
docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

reference: install
	$(BIN)/python -m docgen

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal

test-slow: install
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal -m 'slow and not soak'

test-engines: install
	ALL_ENGINES=1 $(BIN)/pytest -q -m 'slow or not slow' -k 'over_ssh or on_podman or on_rootless' \
		tests/sandbox tests/network tests/terminal

test-live: install
	$(BIN)/python tests/live/server.py
	$(BIN)/pytest -s -m live

test-kubernetes: install
	$(BIN)/python -m tests.servers.kubernetes
	$(BIN)/pytest -q -m kubernetes --timeout 600 tests/kubernetes

test-slurm: install
	$(BIN)/python -m tests.servers.slurm
	$(BIN)/pytest -q -m slurm

soak: install
	$(BIN)/pytest -q -s -m soak

placebo: install
	$(BIN)/python -m tests.comparison.placebo

bench: install
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .cache/peers
	$(UV) pip install --quiet --compile-bytecode --python .cache/peers/bin/python -r benchmarks/peers.txt
	$(BIN)/python -m benchmarks $(PARTS)

simulation: install
	$(BIN)/python -m tests.comparison.simulation
