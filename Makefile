PYTHON ?= python3
BIN := .venv/bin
# One more than there are cores, since tests also wait.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-fast tools lint guards chaos bench format generate constraints

demo: .venv/.product
	@$(BIN)/harness demo

test: .venv/.dev
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

test-fast: .venv/.dev
	$(BIN)/pytest -q -m fast $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

tools: .venv/tools/api.github.com.json .venv/tools/nextest/bin/cargo-nextest .venv/tools/vitest/node_modules/.bin/vitest
tools: .venv/tools/acp/node_modules/.bin/gemini

.venv/tools/api.github.com.json: | $(BIN)/python
	micromamba create -q -y -p "$(CURDIR)/.venv/tools" -c conda-forge gitea=1.25.5 actionlint
	cd .venv/tools && tar xzf "$$(npm pack --silent @octokit/openapi@24.0.0)" --strip-components=2 package/generated/$(@F)

# These wait for that environment, since micromamba will not create one in a folder that exists.
.venv/tools/nextest/bin/cargo-nextest: | .venv/tools/api.github.com.json
	micromamba create -q -y -p "$(CURDIR)/.venv/tools/nextest" -c conda-forge cargo-nextest=0.9.132

.venv/tools/vitest/node_modules/.bin/vitest: | .venv/tools/api.github.com.json
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .venv/tools/vitest vitest@3.2.7 vite@6

.venv/tools/acp/node_modules/.bin/gemini: | .venv/tools/api.github.com.json
	npm install --silent --no-audit --no-fund --prefix .venv/tools/acp opencode-ai@1.19.5 @google/gemini-cli@0.72.0

guards: .venv/.dev
	$(BIN)/python tests/guards.py $(ARGS)

chaos: .venv/.dev
	CHAOS_KILLS=200 $(BIN)/pytest -s --timeout 0 tests/scenarios/test_chaos.py -k seeded

# Harness is measured as a user installs it, like its peer: from a wheel, with no other package beside it.
bench: .venv/.dev .venv/peer/bin/mergetrain
	$(BIN)/python -m venv .venv/installed
	.venv/installed/bin/pip install --quiet --disable-pip-version-check -c constraints.txt .
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m trials.bench $(ARGS)

.venv/peer/bin/mergetrain: | $(BIN)/python
	$(BIN)/python -m venv .venv/peer
	.venv/peer/bin/pip install --quiet --disable-pip-version-check mergetrain==3.7.1

format: .venv/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

generate: .venv/.product
	$(BIN)/harness schema --out contracts
	$(BIN)/python -m harness.ledger.migrate
	$(BIN)/python docs/generate.py

constraints:
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "harness needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.product
