PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo demo-train test lint release-check

demo: $(INSTALLED)
	$(BIN)/erc predict examples/conversation.txt --report runs/demo.html
	$(BIN)/erc predict examples/call.ogg --speakers agent customer --report runs/demo-call.html

demo-train: $(INSTALLED)
	$(BIN)/erc train --data_dir examples/turns.csv --model starter --max_epochs 8 --output_dir runs/demo
	$(BIN)/erc predict examples/conversation.txt --model runs/demo/fold-1

test: $(INSTALLED)
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

release-check: $(INSTALLED)
	bash .ci/release

$(INSTALLED): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,recordings,server]"
	touch $@
