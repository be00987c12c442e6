PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo install lint test gpu

demo: install
	.venv/bin/snakemake results/demo/report.html
	@echo "The report is at results/demo/report.html"

install: .venv/installed

.venv/installed: pyproject.toml envs/lock.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -c envs/lock.txt -e ".[dev]"
	touch $@

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-cache
	.venv/bin/mypy
	.venv/bin/snakemake --lint

test: lint
	.venv/bin/pytest -n 3 --dist loadfile --no-loadscope-reorder

gpu: install
	.venv/bin/pytest -m gpu
	.venv/bin/denn bench peers graphs runs --device cuda
