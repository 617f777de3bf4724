# PROFILE=release builds optimised programs; the default builds sooner.
PROFILE ?= dev
# approve or reject, for a machine with no display and no terminal.
DECISION ?=
# How long `make fuzz` searches.
SECONDS ?= 600

export PATH := $(HOME)/.cargo/bin:$(PATH)
# Or cargo would look for make's job server.
unexport MAKEFLAGS MFLAGS
PROGRAMS := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
CARGO_FLAGS := --workspace --locked --profile $(PROFILE)
PYTHON := target/python/bin
PYTEST := PROGRAMS=$(PROGRAMS) $(PYTHON)/pytest tests/agents tests/audit tests/faults tests/images

.PHONY: bench build demo test test-full fuzz lint build-tests prepare-tests

build:
	@scripts/setup.sh demo
	cargo build $(CARGO_FLAGS)

demo: build
	@exec $(PROGRAMS)/deskgate demo $(if $(DECISION),--decision $(DECISION))

build-tests:
	@scripts/setup.sh test
	cargo build $(CARGO_FLAGS) --bins --tests

prepare-tests: build-tests
	$(PROGRAMS)/deskgate demo --prepare

test: prepare-tests
	$(PYTEST) -m "not full"
	cargo test $(CARGO_FLAGS) --tests

test-full: prepare-tests
	@scripts/setup.sh full
	$(PYTEST)
	cargo test $(CARGO_FLAGS) --tests -- --include-ignored

FUZZ = mkdir -p target/fuzz/$(1) && cargo fuzz run --fuzz-dir tests/fuzz --target-dir target/fuzz --features fuzzer \
	--sanitizer none --debug-assertions --codegen-units 16 $(1) target/fuzz/$(1) $(2) -- \
	-max_total_time=$(SECONDS) -timeout=5 -artifact_prefix=target/fuzz/

# Copy what it finds into tests/fuzz/inputs, where it runs as a test.
fuzz:
	@scripts/setup.sh demo
	command -v cargo-fuzz >/dev/null || cargo install cargo-fuzz --locked --debug
	$(call FUZZ,guest_data,tests/fuzz/inputs)
	$(call FUZZ,recording,tests/fuzz/inputs)

# RECORDING is measured against x264.
RECORDING ?= recordings/samples/v2.dgrec
bench:
	@scripts/setup.sh demo
	cargo bench $(CARGO_FLAGS) --bench '*' -- $(abspath $(RECORDING))

# Under `make -j2 test lint` it runs beside the image builds and the Python tests, which leave a core free.
lint: | $(if $(filter test,$(MAKECMDGOALS)),build-tests)
	@scripts/setup.sh lint
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings
	RUSTC_BOOTSTRAP=1 cargo clippy --locked --package deskgate-windows --features programs \
		--target x86_64-win7-windows-gnu -Zbuild-std=std,panic_abort --config 'profile.dev.panic="abort"' -- -D warnings
	git grep -lE '^#!/bin/(ba)?sh' | xargs shellcheck
	$(PYTHON)/ruff check
	$(PYTHON)/ruff format --check
	MYPYPATH=sdk $(PYTHON)/mypy --strict --ignore-missing-imports $$(git ls-files "*.py" ":!tests")
	tests/agents/node_modules/.bin/biome lint --error-on-warnings $$(git ls-files "*.js")
