PYTHON ?= python3
TORCH ?= auto
export PATH := $(CURDIR)/.venv/bin:$(PATH)
READY := .venv/.ready
SCRATCH := .scratch/stories
MIRROR := $(abspath $(or $(ENTITYLM_MIRROR),../shared/corpora))
UNAVAILABLE := 69
PYTEST := .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: all setup test test-slow lint check-lock stories builtin dvc-ready

## Run the pipeline. Only if the corpus cannot be had, show it working on synthetic stories.
all: dvc-ready
	@dvc status --quiet fetch || python -m pipeline fetch --cache-only; status=$$?; \
	if [ $$status -eq 0 ]; then dvc repro && echo "The tables are up to date in reports/index.html."; \
	elif [ $$status -eq $(UNAVAILABLE) ]; then \
		echo "Running on synthetic stories instead, in $(SCRATCH)." >&2; \
		$(MAKE) --no-print-directory stories; \
	else exit $$status; fi

setup: $(READY)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -I pipeline/project/install.py --torch $(TORCH)
	.venv/bin/python -m pipeline.kernels
	touch $@

# Without git, as in an unpacked archive, DVC has to be told so.
dvc-ready: $(READY)
	@if [ ! -e .git ]; then .venv/bin/dvc config --local core.no_scm true; \
	elif grep -qs no_scm .dvc/config.local; then .venv/bin/dvc config --local --unset core.no_scm; fi

## The whole pipeline on synthetic stories, in a copy that git ignores.
stories: $(READY)
	rm -rf $(SCRATCH)
	.venv/bin/python -m pipeline init $(SCRATCH) --source pipeline/sources/stories.yaml
	cd $(SCRATCH) && dvc repro
	@echo "This report is on synthetic text: $(SCRATCH)/reports/index.html. reports/ is unchanged." >&2

## Train the resolvers that ship, and score them in reports/resolvers/builtin.json.
builtin: .scratch/builtin/litbank.trained .scratch/builtin/gum.trained
	python -m pipeline.coref.shipping .scratch/builtin
	rm -rf .scratch/builtin

.scratch/builtin/%.trained: $(READY)
	[ -d $(basename $@) ] || python -m pipeline init $(basename $@) --source $*
	cd $(basename $@) && export ENTITYLM_MIRROR=$(MIRROR) && python -m pipeline add resolver && dvc repro train-resolver
	touch $@

test: $(READY)
	$(PYTEST) -m "not slow"

## Whole projects and processes (DVC, studies, the wheel, the docs), and every model in every setup.
test-slow: $(READY)
	$(PYTEST) -m slow

lint: $(READY)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

## Fail if dvc.lock was not made from the code and params as they stand.
check-lock: dvc-ready
	.venv/bin/python .ci/check_lock.py
