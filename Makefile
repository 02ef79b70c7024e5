VERSION := $(shell cat .python-version)
PYTHON ?= $(or $(shell command -v python$(VERSION)),python3)
# The core runs on the newest Python too. The `text`, `image` and `ray` extras have no builds for it yet.
NEWEST_PYTHON ?= python3.15
RELEASE_PYTHONS ?= python$(VERSION) $(NEWEST_PYTHON)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-newest test-slow lint reference release-check

demo: $(VENV)/core
	$(BIN)/widedeep train --spec examples/adult/spec.toml --out build/adult-model

test: $(VENV)/dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal --ignore tests/slow -m "not slow"

test-newest:
	$(MAKE) test PYTHON=$(NEWEST_PYTHON) VENV=.venv-newest

test-slow: $(VENV)/extras
	XLA_FLAGS= $(BIN)/pytest -q -m slow

release-check: $(VENV)/dev
	RELEASE_PYTHONS="$(RELEASE_PYTHONS)" $(BIN)/pytest -q tests/slow/test_release.py

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/core
	$(BIN)/python docs/make_reference.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/core

$(VENV)/extras: $(VENV)/dev
	$(BIN)/pip install --quiet onnx playwright --editable '.[text,image,ray]'
	touch $@

# The benchmarks' peers, each kind in an environment of its own. TensorFlow's last Estimator needs Python 3.11.
.venv-tensorflow:
	python3.11 -m venv $@ && $@/bin/pip install --quiet tensorflow-cpu==2.15.1 || { rm -rf $@; false; }

.venv-trees:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet catboost lightgbm pandas pyarrow scikit-learn || { rm -rf $@; false; }

.venv-torch:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet 'torch>=2.16' fastapi 'uvicorn[standard]' deepctr-torch numpy pandas pyarrow requests safetensors || { rm -rf $@; false; }
