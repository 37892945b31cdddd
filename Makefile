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
# A folder with FLUX.2-klein-4B's configs and tokenizer. test-large needs it, and bench does more with it.
KLEIN ?=
CONDA = micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge
# Unpacks packages into the target, and installs nothing.
UNPACK_DEBIAN = cd .venv && (apt-get download -qq $(1) || (apt-get update -qq && apt-get download -qq $(1))) \
	&& for file in *.deb; do dpkg --extract "$$file" $(@F) && rm "$$file"; done
RECORD := --expected site/expected --cases site/cases.json

.PHONY: setup package demo record train lint quick test pytest test-lavapipe test-firefox test-large format bench bench-kit

setup: .venv/installed web/node_modules/.package-lock.json web/wheels
	node web/build.mjs
	$(BIN)/python scripts/ensure_browser.py

# pip would compile on one core.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --no-compile "$(TORCH)" --editable ".[reference,onnx]" --group dev
	$(BIN)/python -c "import compileall; compileall.compile_dir('.venv', quiet=2, workers=0)"
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/checkpoint-writer --group checkpoint-writer
	$(BIN)/python -c "open('$@', 'w').close()"

web/wheels: web/wheels.txt web/precompile.mjs web/precompile.py web/node_modules/.package-lock.json | .venv/installed
	$(BIN)/python hatch_build.py

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

package: web/node_modules/.package-lock.json
	mkdir -p dist
	cd web/npm && npm pack --pack-destination ../../dist

demo: setup
	$(BIN)/webpack-lora build --config site/demo/webpack-lora.toml
	$(BIN)/webpack-lora verify $(RECORD)
	$(BIN)/webpack-lora run --prompt "a fox on a blue background" --adapter 2step --adapter sunburst
	@echo "To open the page, run: $(BIN)/webpack-lora serve"

record: setup
	$(BIN)/python site/recipe/check_two_steps.py
	$(BIN)/webpack-lora build --config site/demo/webpack-lora.toml
	$(RM) -r site/expected
	$(BIN)/webpack-lora verify --record $(RECORD)

train: setup site/recipe/node_modules/.package-lock.json
	$(BIN)/python -m pip install --quiet --group train
	$(BIN)/python site/recipe/train.py
	$(BIN)/python site/recipe/review.py
	$(BIN)/python site/recipe/sample.py
	$(MAKE) record

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIOME) ci
	cd web && npx tsc

# Where these four cannot be installed, the tests that need them skip, or fail under CI=true.
.venv/actionlint:
	-$(CONDA) actionlint

# The kernels' second driver, which has float16.
.venv/lavapipe: | .venv/installed
ifeq ($(shell uname),Linux)
	if command -v micromamba; then $(CONDA) mesa-lavapipe libvulkan-loader; fi
endif

# It draws with lavapipe, and takes its other libraries from those that Chromium brings.
.venv/firefox: | .venv/installed
ifeq ($(shell uname),Linux)
	if command -v micromamba; then $(CONDA) firefox geckodriver; fi
endif

# Recorded speech, for the tests and for the benchmarks.
.venv/speech: | .venv/installed
	-$(call UNPACK_DEBIAN,pocketsphinx-testdata)

.venv/long-speech: | .venv/installed
	$(call UNPACK_DEBIAN,asterisk-core-sounds-en asterisk-core-sounds-en-g722)

# tests/formats runs a site of each task in the browser. The files left out build many sites, or large ones.
quick: lint
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist loadgroup tests/formats tests/structure tests/adapters tests/packer \
		$(addprefix --ignore=tests/,adapters/test_examples.py packer/test_extract.py packer/test_hub.py packer/test_on_demand.py packer/test_output.py)

test:
	$(MAKE) --jobs=2 setup examples/vite/node_modules/.package-lock.json .venv/actionlint .venv/lavapipe
	$(MAKE) --jobs=2 .venv/speech .venv/firefox
	$(MAKE) --jobs=2 lint pytest

# A third process would only slow the others, since a software GPU takes any core that is idle.
# The tests start the command often, and PYTHONDONTWRITEBYTECODE would have it compiled each time.
pytest: setup
	$(BIN)/python -m compileall -q packer
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

test-lavapipe: setup .venv/lavapipe
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile tests/kernels --driver lavapipe

test-firefox: setup .venv/lavapipe .venv/firefox
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile tests/kernels --driver firefox -k "not subgroup"

test-large: setup
	$(BIN)/python -m bench.large $(KLEIN)
	$(BIN)/python -m bench.large_speech $(KLEIN)/tokenizer
	$(BIN)/python -m bench.large_gemma $(KLEIN)/tokenizer

format: setup
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIOME) check --write

.venv/bench: .venv/installed web/bench/node_modules/.package-lock.json
	$(BIN)/python -m pip install --quiet --group bench
	touch $@

.venv/llama.cpp:
	$(CONDA) "llama.cpp=*=cpu*"

bench: setup .venv/bench .venv/llama.cpp .venv/lavapipe .venv/firefox .venv/speech .venv/long-speech
	$(BIN)/webpack-lora bench --rounds 200
	$(BIN)/python -m bench.peer
	$(BIN)/python -m bench.peer picture chat whisper --driver firefox
	$(BIN)/python -m bench.peer wllama --driver lavapipe
	$(BIN)/python -m bench.host
	$(BIN)/python -m bench.waits
	$(BIN)/python -m bench.memory
	$(BIN)/python -m bench.pack
	$(BIN)/python -m bench.page
	$(BIN)/python -m bench.long_texts
	$(BIN)/python -m bench.grammars
	$(BIN)/python -m bench.interaction $(KLEIN)
	$(BIN)/python -m bench.precision
	$(BIN)/python -m bench.schemes
	$(BIN)/python -m bench.speech
	$(BIN)/python -m bench.training

# For a Linux machine with a GPU and no network. There, run `sh bench-kit/run.sh`.
bench-kit: setup .venv/bench .venv/lavapipe
	$(BIN)/python -m bench.kit bench-kit
