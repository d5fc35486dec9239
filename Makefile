PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(wildcard ext/*/* protos/ctxsvc/v1/*.proto)

# Packages are compiled as they are imported, and not whole as they are installed. Without this,
# each of the hundreds of servers that the tests start would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run setup test lint bench soak fuzz clients docs clean

run: .venv/.installed
	exec $(BIN)/ctxsvc serve $(ARGS)

setup: .venv/.installed

# Many tests wait on a server, so four at a time pays even on two cores.
test: .venv/.extra-test
	$(BIN)/python -m pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.extra-test .venv/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml ctxsvc._core
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint ext
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf breaking --against protos/baseline.json
	$(BIN)/python scripts/write_reference.py --check

bench: .venv/.extra-test .venv/.extra-bench
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.extra-test
	CTXSVC_SOAK=1 $(BIN)/python -m pytest -m 'soak or timed' $(ARGS)

fuzz: .venv/.installed
	bash tests/fuzz/run $(ARGS)

clients: .venv/.installed
	$(BIN)/python -m clients $(ARGS)

docs: .venv/.extra-lint
	$(BIN)/python scripts/write_reference.py

clean:
	rm -rf .venv build dist *.egg-info ctxsvc/_core/*.so ctxsvc/v1/*_pb2* ctxsvc/v1/*.proto

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("ctxsvc needs Python 3.11 or later; name one with PYTHON=" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# An extra's packages are installed by name, so that the kernels are not built again for each.
.venv/.extra-%: pyproject.toml | .venv/.installed
	$(BIN)/python scripts/list_extra.py $* > $@.txt
	$(BIN)/pip install --quiet --no-compile --requirement $@.txt
	touch $@
