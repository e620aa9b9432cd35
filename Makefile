# `make demo` and `make test` set up all that they need, and say what they install.
BIN := .venv/bin

.PHONY: demo test lint format benchmark

demo: .venv/.installed
	scripts/engine.sh --light
	$(BIN)/agent demo --live

test: .venv/.installed
	scripts/engine.sh
	$(BIN)/python scripts/images.py & for script in scripts/setup.d/*.sh; do $$script || exit; done; wait $$!
	$(BIN)/python -m compileall -q agent
	$(BIN)/pytest -q -n 3 --dist loadgroup --durations 10

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: .venv/.installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

benchmark: .venv/.installed
	scripts/engine.sh
	$(BIN)/python -m benchmarks

.venv/.installed: pyproject.toml constraints.txt .python-version
	scripts/venv.sh
	touch $@
