ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
BIOME := node web/node_modules/@biomejs/biome/bin/biome
# The release that the documented figures were measured with.
TORCH ?= torch==2.13.0

.PHONY: setup demo lint test format bench

setup: .venv/installed web/node_modules/.package-lock.json
	node web/build.mjs
	$(BIN)/python scripts/ensure_browser.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable ".[reference,onnx]" --group dev
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/checkpoint-writer --group checkpoint-writer
	$(BIN)/python -c "open('$@', 'w').close()"

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

demo: setup
	$(BIN)/webpack-lora build site/pirate --rank 64
	$(BIN)/webpack-lora verify --max-kl 0.015
	@echo "To open the page, run: $(BIN)/webpack-lora serve"

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIOME) ci
	cd web && npx tsc

test: lint
	$(BIN)/python -m pytest

format: setup
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIOME) check --write

bench: setup web/bench/node_modules/.package-lock.json
	$(BIN)/python -m bench.matmul
	$(BIN)/python -m bench.pack
