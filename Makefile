# Each target makes the virtual environment that it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
UV ?= $(BIN)/uv
LOWEST ?= $(abspath $(VENV))/lowest
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Every trial and many tests start Python, which would compile all its modules each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test lowest lint benchmarks stubs migration

demo: $(VENV)/.has-examples
	PATH="$(BIN):$$PATH" "$(BIN)/tunery" run examples/digits/study.yaml

docs: $(VENV)/.has-docs
	"$(BIN)/mkdocs" build

test: $(VENV)/.has-dev
	PATH="$(BIN):$$PATH" "$(BIN)/pytest" -n 4 --dist worksteal $(ARGS)

# Later Pythons have no wheels of the oldest libraries.
lowest: $(VENV)/.has-dev
	"$(UV)" venv --quiet --clear --python 3.11 "$(LOWEST)"
	"$(UV)" pip install --quiet --python "$(LOWEST)" --resolution lowest-direct --requirements pyproject.toml --extra all
	"$(UV)" pip install --quiet --python "$(LOWEST)" --editable . hypothesis pytest pytest-timeout
	PATH="$(LOWEST)/bin:$$PATH" "$(LOWEST)/bin/pytest" -q -p no:cacheprovider $(or $(ARGS),@tests/lowest/selection.txt)

lint: $(VENV)/.has-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/buf" lint
	"$(BIN)/buf" format --diff --exit-code
	"$(BIN)/python" scripts/stubs.py --check
	"$(BIN)/python" scripts/schemas.py --check
	PATH="$(BIN):$$PATH" scripts/check-compatibility

benchmarks: $(VENV)/.has-service-benchmarks
	PATH="$(BIN):$$PATH" "$(BIN)/python" -m benchmarks.service.speed

stubs: $(VENV)/.has-dev
	"$(BIN)/python" scripts/stubs.py
	"$(BIN)/python" scripts/schemas.py

migration: $(VENV)/.has-dev
	"$(BIN)/python" scripts/migration.py "$(NAME)"

$(VENV)/.has-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("tunery needs Python 3.11 or later; name one with PYTHON=..." if sys.version_info < (3, 11) else 0)'
	test -x "$(BIN)/pip" || $(PYTHON) -m venv "$(VENV)"
	"$(BIN)/pip" install --quiet --no-compile --editable '.[$*]'
	@# On every core, and without the libraries' own tests or Kubernetes' unused models, this is quicker than pip's way.
	-@"$(BIN)/python" -m compileall -qq -j 0 -x '/tests/|/kubernetes/(aio/|client/(api|models)/[^_])' "$(VENV)/lib"
	@touch $@
