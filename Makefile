PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint installs notebooks small-notebooks bench gpu

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/beliefprobe run distilbert/distilgpt2 --task watch --target leak=0 \
		--games 120 --setting min_rounds=15 --site prediction --flips 1

# Tiny models gain nothing from threads, so each core takes tests of its own.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

installs: install
	bash .ci/installs

notebooks: install
	$(BIN)/python notebooks/execute.py notebooks/*.ipynb

# The first two share a model, and the others take whichever core is free.
small-notebooks: install
	printf '%s\n' "layers.ipynb kernels.ipynb" "anchors.ipynb own_task.ipynb" teaching.ipynb circuits.ipynb | \
		(cd notebooks && OMP_NUM_THREADS=1 xargs -L 1 -P 2 ../$(BIN)/python execute.py --small)

.venv/.peers: .venv/.installed
	$(BIN)/pip install --constraint constraints.txt --editable ".[bench]"
	touch $@

bench: .venv/.peers
	$(BIN)/python benchmarks/speed $(ARGS)

gpu: .venv/.peers
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/speed play watch generate patch circuit logprobs positions attention teach sweep \
		--models llama-8b --device cuda $(ARGS)
