PYTHON ?= python3
BROKERS ?= 1
BIN := .venv/bin

.PHONY: install demo cluster chaos test lint bench

install: .venv/installed
	@echo "Installed. Put wakeline on your path with: . $(BIN)/activate"

demo: .venv/installed
	mkdir -p demo
	$(BIN)/wakeline simulate sea -o demo/traffic.nm4 --zones demo/reserves.geojson
	rm -rf demo/store
	$(BIN)/wakeline run sea demo/traffic.nm4 --zones demo/reserves.geojson --store demo/store
	$(BIN)/wakeline simulate air -o demo/flights.sbs --plans demo/plans.ALL_FT+
	$(BIN)/wakeline run air demo/flights.sbs --flights demo/plans.ALL_FT+ --store demo/store
	$(BIN)/wakeline simulate space -o demo/radar
	rm -f demo/released.csv
	$(BIN)/wakeline run space demo/radar/detections.csv --sensor demo/radar/sensor.json \
		--whitelist demo/radar/whitelist.txt --catalog demo/radar/catalog.tle \
		--to demo/released.csv --store demo/store
	@echo "To put wakeline on your path: . $(BIN)/activate"

cluster:
	$(PYTHON) deploy/kafka.py --brokers $(BROKERS)

chaos: .venv/installed-dev
	$(BIN)/python -m tests.cluster.chaos

test: .venv/installed-dev
	$(BIN)/python -m tests.compile
	$(BIN)/python -m pytest -n 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(PARTS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
