PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint installs notebooks small-notebooks bench gpu

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/beliefprobe organism --beta 0.3 --out runs/models/organism
	$(BIN)/beliefprobe run runs/models/organism --no-open
	$(BIN)/beliefprobe run HuggingFaceTB/SmolLM2-135M-Instruct --flips 1 --no-open
	$(BIN)/beliefprobe report runs/organism runs/SmolLM2-135M-Instruct \
		--out runs/demo.html --figure runs/kernels.png

# Tiny models gain nothing from threads, so each core takes test files of its own.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

installs: install
	bash .ci/installs

notebooks: install
	$(BIN)/python notebooks/execute.py notebooks/*.ipynb

# The first two share a model, and the others take the second core.
small-notebooks: install
	printf '%s\n' "layers.ipynb kernels.ipynb" "anchors.ipynb own_task.ipynb" | \
		(cd notebooks && OMP_NUM_THREADS=1 xargs -L 1 -P 2 ../$(BIN)/python execute.py --small)

bench: install
	$(BIN)/python benchmarks/play.py
	$(BIN)/python benchmarks/play.py --no-forks
	$(BIN)/python benchmarks/generate.py
	$(BIN)/python benchmarks/patch.py
	$(BIN)/python benchmarks/logprobs.py
	$(BIN)/python benchmarks/attention.py
	$(BIN)/python benchmarks/positions.py
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/fit.py

gpu: install
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/play.py --model llama-8b --games 280 --device cuda
	$(BIN)/python benchmarks/generate.py --model llama-8b --traces 256 --device cuda
	$(BIN)/python benchmarks/patch.py --device cuda
	$(BIN)/python benchmarks/logprobs.py --device cuda
	$(BIN)/python benchmarks/attention.py --device cuda
	$(BIN)/python benchmarks/sweep.py --device cuda
