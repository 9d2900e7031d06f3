PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint installs bench gpu

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/beliefprobe run HuggingFaceTB/SmolLM2-135M-Instruct

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

installs: install
	bash .ci/installs

bench: install
	$(BIN)/python benchmarks/play.py
	$(BIN)/python benchmarks/play.py --no-forks
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/fit.py

gpu: install
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/play.py --model llama-8b --games 280 --device cuda
	$(BIN)/python benchmarks/sweep.py --device cuda
