PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint tools

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/dpsynth demo --out demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Programs that some tests drive. Without one they skip, or fail if DPSYNTH_REQUIRE_TOOLS=1.
APT := $(if $(filter 0,$(shell id -u)),,sudo --non-interactive) env DEBIAN_FRONTEND=noninteractive \
	apt-get --quiet --quiet --option DPkg::Lock::Timeout=120
apt_install = { command -v apt-get >/dev/null && { $(APT) update; \
	$(APT) install --yes --no-install-recommends $(1); }; } || echo "Could not install $(1)." >&2

tools:
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null \
		|| command -v google-chrome >/dev/null || $(call apt_install,chromium fonts-liberation)
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 \
		|| $(call apt_install,postgresql)

test: lint tools
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto
