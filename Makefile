# Each target does all its own set-up, in .venv. Only Python 3.10+, make and a C compiler must be there.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
UV := $(BIN)/uv
export PATH := $(BIN):$(PATH)
# uv installs no bytecode, so with this set every process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE
# One more than the cores, since tests wait for builds that they share.
WORKERS := $(shell echo $$(($$(nproc) + 1)))
NATIVE := pyproject.toml CMakeLists.txt runtime/CMakeLists.txt $(shell find runtime -name '*.[ch]')

# pyproject.toml says what each mark needs. A test with none of them is in `make test`.
NEEDS := browser or cluster or cmake or cxx or go or install or lengthy or releases or rust or sanitizer or workload

.PHONY: demo test test-rest test-matrix test-gpu test-all test-workloads test-installs lint bench docs

demo: .venv/.demo
	drydock build examples/add/add.py -o build/add.dock
	drydock inspect build/add.dock
	python examples/add/launch.py build/add.dock

# Each test is in exactly one of the next four.
test: .venv/.dev
	pytest -n $(WORKERS) -m "not ($(NEEDS) or matrix or gpu)" $(TESTS)

test-rest: .venv/.dev .venv/.workloads system-tools
	pytest -n $(WORKERS) -m "($(NEEDS)) and not (matrix or gpu)" $(TESTS)

test-matrix: .venv/.dev .venv/.workloads system-tools
	pytest -n $(WORKERS) -m "matrix and not gpu" $(TESTS)

test-gpu: .venv/.dev .venv/.workloads .venv/.gpu
	pytest -n 4 -m gpu --require-gpu $(or $(TESTS),tests/gpu)

test-all: .venv/.dev .venv/.workloads system-tools
	pytest -n $(WORKERS) $(TESTS)

test-workloads: .venv/.dev .venv/.workloads
	pytest -n $(WORKERS) tests/integration/workloads

test-installs: .venv/.dev .venv/.workloads system-tools
	pytest -n $(WORKERS) tests/integration/install tests/integration/manual

lint: lint-python lint-c lint-rust

# A stored client must never change, and target/ holds what Cargo generates.
.PHONY: lint-c
lint-c: .venv/.dev
	find benchmarks examples runtime tests \( -name target -o -name stored \) -prune -o \
	  \( -name '*.[ch]' -o -name '*.cpp' \) -exec clang-format --dry-run --Werror {} +

.PHONY: lint-python
lint-python: .venv/.dev
	ruff check .
	ruff format --check .
	mypy
	lint-imports

docs: .venv/.docs
	mkdocs build --strict

bench: .venv/.demo
	python benchmarks/launch.py

# See CONTRIBUTING.md.
.PHONY: fuzz
fuzz: .venv/.dev system-tools
	PYTHONPATH=tests python -m support.fuzz $(FUZZ)

# The tests run clippy on the example and on exported crates, which need the `drydock` command.
.PHONY: lint-rust
lint-rust: system-tools
	cargo fmt --manifest-path rust/Cargo.toml --check
	cargo fmt --manifest-path examples/rust/Cargo.toml --check
	cargo fmt --manifest-path examples/mlp/Cargo.toml --check
	cargo fmt --manifest-path examples/chat/Cargo.toml --check
	cargo fmt --manifest-path tests/gpu/programs/tally/Cargo.toml --check
	cargo fmt --manifest-path benchmarks/rust/Cargo.toml --check
	cargo fmt --manifest-path benchmarks/first_token/Cargo.toml --check
	cargo clippy --manifest-path rust/Cargo.toml --all-targets -- -D warnings
	cargo clippy --manifest-path rust/Cargo.toml --all-features -- -D warnings

.PHONY: system-tools
system-tools:
	.ci/system-tools

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.demo .venv/.dev: .venv/.%: $(NATIVE) | $(UV)
	mkdir -p build
	$(UV) pip install --quiet --python $(BIN)/python --group $* --reinstall-package triton-drydock --editable .
	touch $@

.venv/.docs: pyproject.toml | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --group docs
	touch $@

.venv/.gpu: pyproject.toml | .venv/.dev
	$(UV) pip install --quiet --python $(BIN)/python --group dev --group gpu
	touch $@

.venv/.workloads: tests/data/workloads/requirements.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --requirements $<
	touch $@
