PYTHON ?= python3
VENV ?= .venv
# Many tests mostly wait, so there are more processes than a laptop has free cores.
JOBS ?= 4
BIN := $(VENV)/bin
# uv installs four times as fast as pip. It leaves Python to compile the few modules that are imported.
INSTALL = $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python $(BYTECODE) --constraint constraints.txt
# Runs a command, and says every few seconds that it still runs.
PATIENTLY := sh -c '(s=0; while sleep 4 >/dev/null && kill -0 $$$$; do echo "  $$((s += 4)) s"; done) 2>/dev/null & trap "kill $$!" EXIT; "$$@"' --
LIBRARY := $(shell find hybridcf -name '*.py')

export PATH := $(abspath $(BIN)):$(PATH)
# With it, each of the hundreds of processes that the tests start would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo test bounds lint chaos bench schemas clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' Makefile

# This installation is used outside make, where Python may be told not to keep what it compiles.
install: BYTECODE = $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
install: $(VENV)/.installed $(VENV)/.kernels ## Install into .venv
	@echo "Compiling the kernels"
	@$(PATIENTLY) $(BIN)/hybridcf compile

demo: $(VENV)/.installed $(VENV)/.kernels ## See it work. DATA=path uses your files, ARGS=--exit ends it afterwards
	@echo "Starting the demo"
	@exec $(BIN)/hybridcf demo $(if $(DATA),"$(DATA:~/%=$(HOME)/%)") $(ARGS)

test: $(VENV)/.installed-dev ## Lint, types and all tests, on real Kafka and Redis, in JOBS processes
	@$(MAKE) --no-print-directory --jobs 2 lint install
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

# Kernels check no bounds, so a bad index corrupts memory in silence. These are compiled to raise instead.
bounds: CHECKED = NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath hybridcf/__pycache__/checked)
bounds: $(VENV)/.installed-dev $(VENV)/.kernels ## The model tests, with every kernel checking its indices
	$(CHECKED) $(BIN)/hybridcf compile
	$(CHECKED) $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS) \
		$(addprefix tests/hybridcf/,state similarity models answering sleep)

lint: $(VENV)/.installed-dev ## Ruff, mypy and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

chaos: $(VENV)/.installed-dev install ## The fault suite, for longer
	HYBRIDCF_TEST_CHAOS=1 $(BIN)/python -m pytest tests/faults $(ARGS)

bench: $(VENV)/.installed-bench install ## The benchmarks. DATA=path uses your files
	$(BIN)/python -m benchmarks $(if $(DATA),"$(DATA:~/%=$(HOME)/%)") $(ARGS)

schemas: $(VENV)/.installed ## Write schemas/ from the message types
	$(BIN)/python -m hybridcf.schemas schemas

clean: ## Remove .venv and what was built
	rm -rf $(VENV) build dist *.egg-info
	find hybridcf worker tests -name __pycache__ -prune -exec rm -rf {} +

# Elsewhere the installer would try to build numba and LLVM from source, and fail minutes later.
$(BIN)/pip:
	@version=$$($(PYTHON) -c 'import platform; print(platform.python_version())'); \
	case "$$version" in 3.1[1-4].*) ;; *) \
		echo "Python 3.11 to 3.14 is needed, and $(PYTHON) is $${version:-missing}. Name one: make PYTHON=python3.11 $(MAKECMDGOALS)"; exit 1;; \
	esac
	@system=$$($(PYTHON) -c 'import platform; print(platform.system(), platform.machine(), platform.libc_ver()[0])'); \
	case "$$system" in "Linux x86_64 glibc" | "Linux aarch64 glibc" | "Darwin arm64"*) ;; *) \
		echo "numba has wheels for Linux with glibc on x86-64 or ARM64, and for Apple silicon, but not for this Python's system: $$system."; \
		echo "Use Docker Compose instead. docs/deployment.md says how."; exit 1;; \
	esac
	@echo "Making $(VENV)"
	@$(PATIENTLY) $(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	@echo "Installing the installer, uv"
	@$(PATIENTLY) $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing into $(VENV)"
	@$(PATIENTLY) $(INSTALL) --editable '.[local,plots]'
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing into $(VENV), with the tools for development"
	@$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: $(VENV)/.installed-dev
	@echo "Installing the benchmarks' peers"
	@$(INSTALL) --editable '.[bench]'
	@touch $@

# A compiled kernel also holds the constants that it took from other files, and numba does not notice when they change.
$(VENV)/.kernels: $(LIBRARY) | $(BIN)/pip
	@find hybridcf -name '*.nb[ic]' -delete
	@touch $@

unexport NUMBA_CACHE_DIR
