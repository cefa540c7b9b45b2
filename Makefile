PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu lint docs install

demo: install
	$(BIN)/uqgof validate

test: install
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal

gpu: install
	$(BIN)/pytest -q tests/test_devices.py --device cuda
	$(BIN)/python experiments/devices.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: install
	$(BIN)/python docs/make_api.py
	$(BIN)/python docs/make_command.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
