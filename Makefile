# Each target installs what it needs into .venv. ARGS goes to the program: make test ARGS="-k rollback"
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
# SERVERS=1 adds the tests that need PostgreSQL, Chromium or other real servers. A cluster implies it.
SERVERS ?= $(if $(HANDRAIL_TEST_KUBECONFIG),1)
# With servers, more workers than cores, because those tests mostly wait.
JOBS ?= $(if $(SERVERS),6,auto)
# Each worker and each process that a test starts would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint format ship drills simulate chaos bench manifests constraints browser

help:
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: $(VENV)/.installed ## Try Handrail on a simulated platform
	$(BIN)/handrail demo $(ARGS)

test: $(VENV)/.installed-dev $(if $(SERVERS),browser) ## Run the tests; those with real servers only with SERVERS=1 or a cluster
	$(BIN)/pytest -n $(JOBS) --dist worksteal -ra $(if $(SERVERS),,-m "not server and not cluster") $(ARGS)

lint: $(VENV)/.installed-dev ## Check style, types and the layers of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/*/*.py
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev ## Fix what ruff can
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

ship: $(VENV)/.installed-dev ## Build the image, and run and upgrade it in pods of the test cluster
	tests/shipping/run.sh $(BIN)/pytest -n 2 -ra tests/shipping $(ARGS)

drills: $(VENV)/.installed-dev ## Play incidents on the test cluster
	$(BIN)/python -m benchmarks.drills $(ARGS)

simulate: $(VENV)/.installed-dev ## Play 100,000 mixed changes against a model of what must hold
	$(BIN)/python -m tests.simulation $(ARGS)

chaos: $(VENV)/.installed-dev ## Kill the bot and break its connections while it works
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: $(VENV)/.installed-dev ## Measure speed and memory
	$(BIN)/python -m benchmarks.speed $(ARGS)

manifests: $(VENV)/.installed-dev ## Write the generated files in manifests/ again
	$(BIN)/python -m tests.cli.test_manifests

constraints: ## Pin the newest versions of the dependencies
	fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(PYTHON) -m venv "$$fresh" && \
	"$$fresh/bin/pip" install --quiet --editable '.[dev]' && \
	{ head -n 1 constraints.txt; "$$fresh/bin/pip" freeze --exclude-editable; } >"$$fresh/pins" && \
	cp "$$fresh/pins" constraints.txt

# Chromium from PATH, else Debian's where it can be installed, else Playwright's own build.
browser: $(VENV)/.installed-dev
	@if [ -n "$$HANDRAIL_TEST_CHROMIUM" ] || command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium; \
	else $(BIN)/playwright install chromium; fi

$(BIN)/pip:
	@[ -n "$(PYTHON)" ] || { echo "Handrail needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(VENV)/.installed
