PYTHON ?= python3
BIN := .venv/bin
# pip compiles everything on one core, which would double the wait for the demo. That skips the cloud SDKs.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
COMPILE := $(BIN)/python -m compileall -qq -j0 .venv/lib nodegroups providers autoscaler
PARALLEL := -n auto --maxprocesses=4 --dist=loadfile

.PHONY: demo test test-slow test-cluster test-long test-real lint pins bench-cost bench-day bench-notices bench-planner bench-scale

demo: .venv/product
	@$(BIN)/autoscaler demo --cloud-provider=all

test: .venv/tools
	$(BIN)/pytest -q $(PARALLEL)

test-slow: .venv/tools
	$(BIN)/pytest -q $(PARALLEL) -m "slow and not cluster and not long and not real"

# One at a time, since these tests wait on the wall clock.
test-cluster: .venv/tools
	$(BIN)/pytest -q -m "cluster and not long and not real"

test-long: .venv/tools
	$(BIN)/pytest -q -m "long and not real"

# With those that CI runs too. It ends with what was skipped for want of a binary.
test-real: .venv/tools
	$(BIN)/pytest -q -rs -m "" tests/real

# The peers run if their variables are set; see docs/performance.md. As in: make bench-day OPTIONS=--jobs=2
WORKLOADS := services:1 services:2 services:3 batch:1 batch:2 batch:3
bench-cost: .venv/tools
	$(BIN)/python -m contrib.benchmarks.cost $(OPTIONS) $(WORKLOADS)
	$(BIN)/python -m contrib.benchmarks.cost $(OPTIONS) --types=200 $(WORKLOADS)

bench-day: .venv/tools
	$(BIN)/python -m contrib.benchmarks.day $(OPTIONS) 1 2 3
	$(BIN)/python -m contrib.benchmarks.day $(OPTIONS) --who=cost-limited 1

bench-notices: .venv/tools
	$(BIN)/python -m contrib.benchmarks.notices

bench-planner: .venv/tools
	$(BIN)/python contrib/benchmarks/planner.py
	$(BIN)/python -m contrib.benchmarks.catalogue

# As in: make bench-scale NODES=5000 OPTIONS=--who=plain,ca-fastest
NODES ?= 1000
bench-scale: .venv/tools
	$(BIN)/python -m contrib.benchmarks.scale $(OPTIONS) --nodes=$(NODES)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites constraints.txt with the newest versions that pyproject.toml allows.
pins:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --no-compile -e '.[all]' -r requirements-dev.txt
	build/pins/bin/pip freeze --exclude-editable | grep -vixFf requirements-dev.txt > constraints.txt

.venv/product: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "nodegroups needs Python 3.11 or later: install one, then run make with PYTHON=python3.11" >&2; exit 2; }
	@echo "Installing nodegroups and the cloud SDKs into .venv; this takes about a minute, once."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) -e '.[all]'
	@$(COMPILE) -x 'site-packages/(moto|google|azure|openstack|pip|setuptools|kubernetes/aio)/|/tests/' || true
	@touch $@

.venv/tools: .venv/product requirements-dev.txt
	@echo "Installing the development tools into .venv."
	@$(INSTALL) -r requirements-dev.txt
	@$(COMPILE) || true
	@touch $@
