PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
BENCH ?= bench
DATA ?= ../shared/data
BIN = $(VENV)/bin

.PHONY: demo test lint format bench

demo: $(VENV)/.installed
	$(BIN)/corpusmill build
	$(BIN)/python examples/peek.py store/mt

test: $(VENV)/.installed
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint

format: $(VENV)/.installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/python -c 'from corpusmill.config.load import schema; print(schema(), end="")' \
		> workflow/config.schema.json

bench: $(VENV)/.installed $(PEERS)/.installed
	$(BIN)/python -m compileall -q scripts loaders
	$(BIN)/python -m benchmarks.build --peers $(PEERS)/bin/python --dir $(BENCH) --data $(DATA)
	$(BIN)/python -m benchmarks.batches --peers $(PEERS)/bin/python --dir $(BENCH) --data $(DATA)
	$(BIN)/python -m benchmarks.scale --dir $(BENCH) --data $(DATA)
	$(BIN)/python -m benchmarks.memory --dir $(BENCH)
	$(BIN)/python -m benchmarks.chart $(BENCH) $(BENCH)/performance.png

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet torch==2.13.0
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps megatron-core==0.16.1
	touch $@
