PYTHON ?= python3
RELEASE_PYTHONS ?= python3.11 python3.13
BIN := .venv/bin

.PHONY: demo test test-slow lint reference release-check

demo: .venv/core
	$(BIN)/widedeep train --spec examples/adult/spec.toml --out build/adult-model

test: .venv/dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --ignore tests/slow

test-slow: .venv/extras
	$(BIN)/pytest -q tests/slow

release-check: .venv/dev
	RELEASE_PYTHONS="$(RELEASE_PYTHONS)" $(BIN)/pytest -q tests/slow/test_release.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/core
	$(BIN)/python docs/make_reference.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/core

.venv/extras: .venv/dev
	$(BIN)/pip install --quiet playwright torch==2.13.0 --editable '.[text,image,ray]'
	touch $@

# The benchmarks' peers, each kind in an environment of its own.
.venv-tensorflow:
	python3.11 -m venv $@ && $@/bin/pip install --quiet tensorflow-cpu==2.15.1 || { rm -rf $@; false; }

.venv-trees:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet catboost lightgbm pandas pyarrow scikit-learn || { rm -rf $@; false; }

.venv-torch:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet torch==2.13.0 fastapi 'uvicorn[standard]' deepctr-torch numpy pandas pyarrow requests safetensors || { rm -rf $@; false; }
