# release builds optimised programs; dev builds sooner.
PROFILE ?= $(if $(filter bench package,$(MAKECMDGOALS)),release,dev)
# approve or reject, for a machine with no display and no terminal.
DECISION ?=
# The demo's application: tryton or gnucash.
APP ?= tryton
# How long `make fuzz` searches.
SECONDS ?= 600

export PATH := $(HOME)/.cargo/bin:$(PATH)
# Or cargo would look for make's job server.
unexport MAKEFLAGS MFLAGS
TARGET := $(or $(CARGO_TARGET_DIR),target)
PROGRAMS := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
CARGO_FLAGS := --workspace --locked --profile $(PROFILE)
PYTHON := target/python/bin
PYTEST := PROGRAMS=$(PROGRAMS) $(PYTHON)/pytest tests
# This target also runs under Wine 8. rustup has no standard library for it.
WINDOWS := x86_64-win7-windows-gnu
# The cc crate does not know this target's tools, and would take the host's.
export CC_$(subst -,_,$(WINDOWS)) := x86_64-w64-mingw32-gcc
export AR_$(subst -,_,$(WINDOWS)) := x86_64-w64-mingw32-ar
# In a shared folder, RUSTC_BOOTSTRAP would make each build outdate the other.
FOR_WINDOWS := --locked --target $(WINDOWS) --target-dir $(TARGET)/windows -Zbuild-std=std,panic_abort \
	--config 'profile.dev.panic="abort"' --config 'profile.release.panic="abort"'

# With lint among the goals, one build serves the tests and clippy.
ifneq ($(filter lint,$(MAKECMDGOALS)),)
export RUSTC_WORKSPACE_WRAPPER := $(CURDIR)/scripts/clippy
endif

.PHONY: bench build demo package test test-full test-host fuzz lint build-tests prepare-tests

build:
	@scripts/setup.sh build
	cargo build $(CARGO_FLAGS)

demo:
	@scripts/setup.sh $(if $(filter gnucash,$(APP)),gnucash,demo)
	@scripts/build-demo.sh $(PROGRAMS) $(APP) $(if $(DECISION),without-console,with-console) $(CARGO_FLAGS)
	@exec $(PROGRAMS)/deskgate demo --app $(APP) $(if $(DECISION),--decision $(DECISION))

package:
	@scripts/setup.sh test
	cargo build $(CARGO_FLAGS)
	RUSTC_BOOTSTRAP=1 cargo build $(FOR_WINDOWS) --profile $(PROFILE) --package deskgate-console --package deskgate-recordings
	packaging/build.sh $(PROGRAMS) $(TARGET)/windows/$(WINDOWS)/$(notdir $(PROGRAMS))

build-tests:
	@scripts/setup.sh test
	cargo build $(CARGO_FLAGS) --bins --tests

prepare-tests: build-tests
	$(PROGRAMS)/deskgate demo --prepare
	$(PROGRAMS)/deskgate demo --prepare --app gnucash

test: prepare-tests
	$(PYTEST) -m "not full and not host"
	cargo test $(CARGO_FLAGS) --tests

test-full: prepare-tests package
	@scripts/setup.sh full
	$(PYTEST) -m "not host"
	cargo test $(CARGO_FLAGS) --tests --no-fail-fast -- --include-ignored

# SYSTEMS picks among Debian 13, Debian 12 and Ubuntu 24.04.
SYSTEMS ?= trixie bookworm noble
test-host: package
	@scripts/setup.sh host
	$(PROGRAMS)/deskgate image build workbench
	for system in $(sort trixie $(SYSTEMS)); do tests/host/build_host.sh $$system target/host/$$system || exit; done
	$(if $(filter bookworm,$(SYSTEMS)),tests/host/build_released.sh target/host/released)
	$(PYTEST) -m host -k "$(subst $() ,$() or ,$(SYSTEMS))"

FUZZ = mkdir -p target/fuzz/$(1) && cargo fuzz run --fuzz-dir tests/fuzz --target-dir target/fuzz --features fuzzer \
	--sanitizer none --debug-assertions --codegen-units 16 $(1) target/fuzz/$(1) $(2) -- \
	-max_total_time=$(SECONDS) -timeout=5 -artifact_prefix=target/fuzz/

# Copy what it finds into tests/fuzz/inputs, where it runs as a test.
fuzz:
	@scripts/setup.sh demo
	command -v cargo-fuzz >/dev/null || cargo install cargo-fuzz --locked --debug
	$(call FUZZ,guest_data,tests/fuzz/inputs)
	$(call FUZZ,recording,tests/fuzz/inputs)

# RECORDING is measured against x264. ONLY picks some of the groups below, and leaves the other benchmarks out.
RECORDING ?= recordings/samples/v2.dgrec
MAIN_GROUPS := start login receipt gate
MORE_GROUPS := network terminal rivals erp queue scale
ONLY ?=
picked = $(if $(ONLY),$(filter $(1),$(ONLY)),$(1))
bench:
	$(if $(filter-out $(MAIN_GROUPS) $(MORE_GROUPS),$(ONLY)),$(error ONLY takes: $(MAIN_GROUPS) $(MORE_GROUPS)))
	@scripts/setup.sh bench
	cargo build $(CARGO_FLAGS) --bins --bench '*'
	$(if $(call picked,$(MAIN_GROUPS)),$(PROGRAMS)/deskgate bench --rounds 3 --json target/bench.json $(call picked,$(MAIN_GROUPS)))
	$(if $(call picked,$(MORE_GROUPS)),cargo bench $(CARGO_FLAGS) --bench desktops -- $(call picked,$(MORE_GROUPS)))
	$(if $(ONLY),,cargo bench $(CARGO_FLAGS) --bench builds --bench database --bench console --bench load --bench recordings -- $(abspath $(RECORDING)))

# Under `make -j2 test lint` it runs beside the image builds and the Python tests, which leave a core free.
lint: build-tests
	cargo build $(CARGO_FLAGS) --bench '*'
	cargo fmt --all --check
	git grep -lE '^#!/bin/(ba)?sh' | xargs shellcheck
	$(PYTHON)/ruff check
	$(PYTHON)/ruff format --check
	MYPYPATH=sdk $(PYTHON)/mypy --strict --ignore-missing-imports $$(git ls-files "*.py" ":!tests" ":!*/tests/*")
	tests/agents/node_modules/.bin/biome lint --error-on-warnings $$(git ls-files "*.js")
