PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow test-integration kafka lint bench chaos soak fuzz docs pins

demo: $(INSTALLED)
	@ACCEPT_LIMITED_USE_LICENSE=yes $(BIN)/snowbridge-py --config config.hcl.example < examples/events.tsv

test: $(INSTALLED)
	$(BIN)/pytest -n auto -m "not integration and not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -n auto -m "slow and not integration"

# Needs Java 17 or later, Maven, Node.js, Go and Chromium.
test-integration: $(INSTALLED)
	$(BIN)/pytest -n 3 --dist loadgroup -m integration

kafka: $(INSTALLED)
	$(BIN)/python -m tests.support.real_kafka

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@# import-linter needs the plugin folders where they install: inside the package.
	@rm -rf .cache/layout && mkdir -p .cache/layout && cp -R snowbridge_py .cache/layout
	@cp -R sources targets transforms .cache/layout/snowbridge_py
	cd .cache/layout && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.run $(ARGS)

# Needs what test-integration does.
chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos.run $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.chaos.soak $(ARGS)

# Atheris has wheels for few platforms, so it is not among the dev dependencies.
fuzz: $(INSTALLED)
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m tests.fuzz.run $(ARGS)

docs: $(INSTALLED)
	$(BIN)/python -m docs.write_options > docs/options.md

# The versions that the Dockerfile installs: the newest that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear .cache/pins
	.cache/pins/bin/pip install --quiet .
	{ echo '# Written by `make pins`.'; .cache/pins/bin/pip freeze --exclude snowbridge-py; } > requirements.txt

# Set-up talks on stderr, so that `make demo | jq` sees only events.
$(INSTALLED): pyproject.toml
	@echo "Installing into .venv" >&2
	@$(PYTHON) -m venv .venv >&2
	@$(BIN)/python -m pip install --quiet --editable ".[dev]" >&2
	@touch $@
