# Needs Python 3.11 or later, git and make. What else is needed goes into .venv and .tools.
PYTHON ?= python3
export UV := $(or $(shell command -v uv),$(CURDIR)/.tools/uv/bin/uv)
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/node_modules/.bin:$(PATH)
BIN := .venv/bin
# The tests start Python thousands of times, and without cached bytecode each start compiles its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-portable frameworks libraries clients lab setup programs lint notebooks export bench bench-all docs picture pins pins-add test-newest

demo: | $(UV)
	$(UV) sync --quiet --inexact --no-dev
	$(BIN)/shalya demo

# Many tests wait on other programs, so there are more workers than a small machine has cores.
test: lint notebooks programs frameworks
	$(BIN)/pytest -n 4 --dist worksteal --ignore tests/test_export.py

# The main tests without the calls that only Linux has. This is also what the GitHub workflow runs on a Mac.
PORTABLE := portable editing hard_links undo rewind tracking shell jobs environment grep git_reads git_writes kernel
test-portable: setup programs
	SHALYA_SCAN=1 PYTHONPATH=$(CURDIR)/tests/without_linux $(BIN)/pytest -n 4 $(PORTABLE:%=tests/test_%.py)

# `make env-NAME` makes .tools/NAME, with what pins/NAME.in names at the versions in pins/NAME.txt.
# uv sees a Python of pyenv's only if PYENV_VERSION names it.
env-%: VERSION = $(shell sed -n 's/^. Python //p' pins/$*.in)
env-%: | $(UV)
	$(if $(VERSION),PYENV_VERSION=$(VERSION) UV_PYTHON=$(VERSION)) $(UV) venv --quiet --allow-existing .tools/$*
	cd pins && $(UV) pip install --quiet --exact --python ../.tools/$* -r $*.in -c $*.txt \
		$(if $(wildcard pins/$*.overrides),--overrides $*.overrides)

# These libraries cannot share an environment. `make library-NAME` tests one.
libraries: $(addprefix library-,claudette lisette fastllm solveit vishalakshi)
library-%: env-%
	.tools/$*/bin/pytest -q --confcutdir tests/libraries tests/libraries/test_$*.py

# Claude Code, Codex and Gemini CLI, each against a scripted model. Each waits out a command of 70 s.
clients: setup
	npm install --silent --no-package-lock --prefix .tools/clients $$(cat pins/clients.npm.txt)
	PATH="$(CURDIR)/.tools/clients/node_modules/.bin:$$PATH" $(BIN)/pytest -n 3 --noconftest tests/real_clients.py

# JupyterLab has its own environment, which `make setup` leaves alone, and runs the notebooks in .venv.
lab: setup env-lab
	JUPYTER_PATH=$(CURDIR)/.tools/lab/share/jupyter $(BIN)/python -m ipykernel install --prefix .tools/lab >/dev/null
	.tools/lab/bin/jupyter-lab --ip 127.0.0.1 $(if $(SUDO),,--allow-root) --ServerApp.root_dir=. $(LAB) nbs/index.ipynb

frameworks: env-frameworks
	.tools/frameworks/bin/pytest tests/test_frameworks.py tests/test_mcp_client.py

$(CURDIR)/.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv \
		|| { rm -rf .tools/uv; $(PYTHON) -m pip install --quiet --target .tools/uv uv; } \
		|| { echo "This Python has neither venv nor pip. Install one of them, or uv."; exit 1; }

setup: | $(UV)
	$(UV) sync --quiet --all-extras --group dev

# The programs that the tests drive. Without the right to install one, its tests skip and say why.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo -n)
PROGRAMS := rg:ripgrep less:less npm:npm ssh:openssh-client bwrap:bubblewrap busybox:busybox chromium:chromium ffprobe:ffmpeg
PROGRAMS += fusermount3:fuse3 setfattr:attr git-lfs:git-lfs zsh:zsh clangd:clangd
# Installing sshd under systemd would also open it to the network, so outside CI that is left to the machine's owner.
PROGRAMS += $(if $(and $(wildcard /run/systemd/system),$(if $(CI),,not-ci)),,/usr/sbin/sshd:openssh-server)
PACKAGES = $(strip $(foreach pair,$(PROGRAMS), \
	$(if $(shell command -v $(word 1,$(subst :, ,$(pair)))),,$(word 2,$(subst :, ,$(pair))))))
programs:
	@if [ -n "$(PACKAGES)" ]; then \
		if command -v apt-get >/dev/null && $(SUDO) true 2>/dev/null; then \
			$(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(PACKAGES); \
		else echo "Install these to run every test: $(PACKAGES)"; fi; \
	fi
	@# Reftable repositories need git 2.45.
	@git init -h 2>&1 | grep -q ref-format || [ -d .tools/git ] || ! command -v micromamba >/dev/null \
		|| micromamba create -y -q -p $(CURDIR)/.tools/git -c conda-forge 'git>=2.45' || true
	@if command -v npm >/dev/null && ! cmp -s pins/servers.npm.txt .tools/node_modules/.pins; then \
		npm install --silent --no-package-lock --prefix .tools $$(cat pins/servers.npm.txt) \
		&& cp pins/servers.npm.txt .tools/node_modules/.pins; \
	fi

pins: | $(UV)
	$(PYTHON) pins/refresh.py

pins-add: | $(UV)
	$(PYTHON) pins/refresh.py --keep

# In a copy of the last commit, so that the pins here stay as they are.
test-newest:
	rm -rf .tools/newest && git clone --quiet . .tools/newest
	$(MAKE) -C .tools/newest pins
	$(MAKE) -C .tools/newest test

lint: setup
	$(BIN)/pytest -q tests/test_export.py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# nbdev-test exits 0 when it finds no notebooks, so its last word is checked too.
notebooks: setup programs
	out=$$($(BIN)/nbdev-test --n-workers 3); status=$$?; echo "$$out"; [ $$status = 0 ] && echo "$$out" | grep -qx "Success."

export: setup
	$(BIN)/ruff format --quiet
	$(BIN)/nbdev-export
	$(BIN)/nbdev-clean

bench: setup programs
	$(BIN)/python benchmarks/suite.py

bench-all: setup programs
	bash -o pipefail -c 'PYTHONUNBUFFERED=1 $(BIN)/python benchmarks/suite.py --all $(PARTS) 2>&1 | tee .tools/bench-all.txt'

# Quarto 1.9 or later, from PATH or else from conda-forge.
QUARTO := $(or $(shell command -v quarto),micromamba run -p $(CURDIR)/.tools/quarto quarto)
docs: setup
	@command -v quarto >/dev/null || [ -d .tools/quarto ] \
		|| micromamba create -y -q -p $(CURDIR)/.tools/quarto -c conda-forge 'quarto>=1.9' \
		|| { echo "Install Quarto 1.9 or later, or micromamba."; exit 1; }
	$(BIN)/python nbs/_site.py
	cd _proc && $(QUARTO) render --quiet
	cp _proc/_llms.txt _docs/llms.txt
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory _docs"

picture: setup programs
	$(BIN)/python nbs/_picture.py
