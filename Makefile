PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
DEMO := .cache/demo
DEMO_PACKAGES := click cryptography msgspec phonenumberslite psutil python-hcl2 statsd
FLOORS := .cache/floors

.PHONY: demo wheel test test-python test-slow test-integration test-floors kafka lint bench chaos chaos-databases chaos-lake soak fuzz docs pins

# Unless PII_SALT is set, each run makes a salt of its own, so that no public one can find its way into production.
demo: $(DEMO)/installed
	@PII_SALT="$${PII_SALT:-$$($(DEMO)/bin/python -c 'import secrets; print(secrets.token_hex(32))')}" \
		ACCEPT_LIMITED_USE_LICENSE=yes $(DEMO)/bin/snowbridge-py --config config.hcl.example < examples/events.tsv

test: $(INSTALLED)
	$(BIN)/pytest -n auto -m "not integration and not slow"

# The tests of what the accelerator speeds up, without it. It has no part in look-ups, registries or Java.
test-python: $(INSTALLED)
	SNOWBRIDGE_PY_ACCELERATOR=off $(BIN)/pytest -n auto -m "not integration" tests/snowplow tests/privacy \
		tests/transforms tests/connectors/test_lines.py --ignore tests/transforms/test_java_classes.py \
		$(patsubst %,--ignore tests/transforms/enrich/test_%.py,api_request sql_query data_files iglu jvm)

test-slow: $(INSTALLED)
	$(BIN)/pytest -n auto -m "slow and not integration"

# Needs a JDK 17 or 21, Maven, Node.js, Go and Chromium.
test-integration: $(INSTALLED)
	$(BIN)/pytest -n 3 --dist loadgroup -m integration

# `make test` and `make test-slow`, with each dependency at the oldest version that pyproject.toml allows.
test-floors: $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip compile --quiet --python $(FLOORS) --resolution lowest-direct --no-deps pyproject.toml > $(FLOORS)/floors.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS) --compile-bytecode --constraint $(FLOORS)/floors.txt --editable ".[dev]"
	$(FLOORS)/bin/pytest -n auto -m "not integration" $(ARGS)

kafka: $(INSTALLED)
	$(BIN)/python -m tests.support.real_kafka

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cd native && cargo fmt --check && cargo clippy --quiet --release -- -D warnings
	@# import-linter needs the plugin folders where they install: inside the package.
	@rm -rf .cache/layout && mkdir -p .cache/layout && cp -R snowbridge_py .cache/layout
	@cp -R sources targets transforms .cache/layout/snowbridge_py
	cd .cache/layout && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

# It holds the accelerator, and serves every Python from 3.11 on. Needs Rust.
wheel: $(INSTALLED)
	rm -rf build dist snowbridge_py/support/_native.abi3.so
	$(BIN)/uv build --quiet --wheel --config-setting=--build-option=--py-limited-api=cp311
	$(BIN)/python -m zipfile --list dist/*.whl | grep --quiet _native.abi3

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.run $(ARGS)

# Needs what test-integration does. ARGS are for the sources, so with them the databases are left out.
chaos: $(INSTALLED) $(if $(ARGS),,chaos-databases)
	$(BIN)/python -m tests.chaos.run $(ARGS)

chaos-databases: $(INSTALLED)
	$(BIN)/python -m tests.chaos.databases $(ARGS)

chaos-lake: $(INSTALLED)
	$(BIN)/python -m tests.chaos.lake $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.chaos.soak $(ARGS)

# Atheris has wheels for few platforms, so it is not among the dev dependencies.
fuzz: $(INSTALLED)
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m tests.fuzz.run $(ARGS)

docs: $(INSTALLED)
	$(BIN)/python -m docs.write_options > docs/options.md
	$(BIN)/python -m docs.write_destinations

# The versions that the Dockerfile installs: the newest that pyproject.toml allows, for any Python that it allows.
pins: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make pins" \
		--upgrade --output-file requirements.txt pyproject.toml

$(INSTALLED): pyproject.toml native/Cargo.toml $(wildcard native/src/*.rs)
	@echo "Installing into .venv" >&2
	@$(PYTHON) -m venv .venv >&2
	@rm -f snowbridge_py/support/_native.*.so # a failed build must not leave the last one in use
	@$(BIN)/python -m pip install --quiet uv >&2 # it installs the rest in half of pip's time
	@$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --reinstall-package snowbridge-py --editable ".[dev]" >&2
	@touch $@

# Only what config.hcl.example imports, and no accelerator. Set-up talks on stderr, so that `make demo | jq` sees only events.
$(DEMO)/installed: pyproject.toml requirements.txt Makefile
	@echo "Installing into $(DEMO)" >&2
	@$(PYTHON) -m venv $(DEMO) >&2
	@$(DEMO)/bin/python -m pip install --quiet --no-warn-conflicts --constraint requirements.txt $(DEMO_PACKAGES) >&2
	@CARGO=false $(DEMO)/bin/python -m pip install --quiet --no-deps --editable . >&2
	@touch $@
