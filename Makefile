PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
BENCH ?= bench
DATA ?= ../shared/data
BIN = $(VENV)/bin
# One worker takes a whole file, so that the file's fixtures are built once.
PYTEST = $(BIN)/pytest --dist loadfile
BENCH_FLAGS = --peers $(PEERS)/bin/python --dir $(BENCH) --data $(DATA) $(FLAGS)

.PHONY: demo test test-slow test-all golden lint format bench bench-quick bench-exact

demo: $(VENV)/.installed
	$(BIN)/corpusmill build
	$(BIN)/python examples/peek.py store/mt

test: $(VENV)/.installed
	$(PYTEST) -m "not slow" -n auto --maxprocesses 4

# Three workers even on two cores, as one of them mostly waits for SLURM.
test-slow: $(VENV)/.installed
	$(PYTEST) -m slow -n 3 --no-loadscope-reorder

test-all: test test-slow

golden: $(VENV)/.installed
	$(BIN)/pytest tests/golden --regenerate-golden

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

# For a trial of every part on tiny inputs: make bench FLAGS='--mb 2 --repeats 1'
bench: $(VENV)/.installed $(PEERS)/.installed
	$(BIN)/python -m benchmarks $(BENCH_FLAGS)

bench-quick: $(VENV)/.installed $(PEERS)/.installed
	$(BIN)/python -m benchmarks $(BENCH_FLAGS) --quick

bench-exact: $(VENV)/.installed
	$(BIN)/python -m benchmarks.exact $(BENCH_FLAGS)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet torch==2.13.0
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps megatron-core==0.16.1 litdata==0.2.76 dolma==1.2.1 opustrainer==0.5
	$(PEERS)/bin/pip install --quiet --no-deps --upgrade --target $(PEERS)/tokenizers-1 tokenizers==1.0.1
	touch $@
