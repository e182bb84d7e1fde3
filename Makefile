PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

# Modules are compiled when first imported, which is far quicker than pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run test docs bench

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml .python-version
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@

run: install
	$(BIN)/sb3-ring compare --agents a2c zoo:a2c --envs CartPole-v1 --seeds 5 --steps 60000 --out logs/quickstart \
		--on-code-change retrain

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

docs: install
	rm -rf build/manual
	mkdir -p build/manual
	cp -r README.md CHANGELOG.md CITATION.cff LICENSE benchmarks docs examples results build/manual
	$(BIN)/zensical build --strict --clean

bench: install
	$(BIN)/python benchmarks/atari_step.py
	$(BIN)/python benchmarks/replay_memory.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/search_speed.py
	$(BIN)/python benchmarks/first_learn.py
	$(BIN)/python benchmarks/cartpole_time.py --seeds 9
