export PYTHON ?= python3
# Tests start hundreds of interpreters, which would each compile all that they import.
unexport PYTHONDONTWRITEBYTECODE
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
UV_PIP := $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python
# Many tests only wait, so two run at a time. A file stays in one process, since its tests share servers and jobs.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
KERNEL := setup.py setup.cfg $(wildcard imagedata/*/csrc/*)

.PHONY: demo install test quick lint hadoop cluster wheel versions arm bench

demo: install
	$(BIN)/imagedata demo

install: $(VENV)/.installed

# Everything: lint, and the tests with real HDFS, Kerberos, PyTorch, Chainer, TensorFlow and Spark.
test: $(VENV)/.frameworks
	$(MAKE) --jobs 2 --output-sync lint hadoop
	$(PYTEST)

# Hadoop's jars and libhdfs, which mostly wait for their downloads.
hadoop: $(VENV)/.frameworks
	$(BIN)/python -m tests.cluster.downloads

# The tests that need no cluster and no framework, without the slow ones and with fewer examples of each property.
quick: $(VENV)/.tools
	$(PYTEST) -m "not cluster and not frameworks and not slow" --ignore tests/torch --ignore tests/chainer \
		--hypothesis-profile quick $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# An HDFS cluster on loopback to try things on, until Ctrl-C.
cluster: $(VENV)/.tools
	scripts/system-packages.sh servers
	$(BIN)/python -m tests.cluster $(FILES)

# dist/ gets the source package, and a wheel with its libraries inside that has run the demo.
wheel:
	scripts/system-packages.sh build
	$(PYTHON) scripts/wheel.py

# The tests that need no cluster and no framework, on the oldest and the newest Python and dependencies that setup.cfg
# declares, and the trainers' tests on the oldest Lightning and Accelerate that can resume.
versions:
	scripts/system-packages.sh build
	scripts/system-packages.sh writers
	scripts/versions.sh

# The kernel built for aarch64, and its tests under qemu.
arm:
	scripts/system-packages.sh build
	scripts/system-packages.sh arm
	scripts/arm.sh

# Us beside the peers, which get an environment of their own: make bench PHOTOS=folder
bench: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks.peers $(or $(PHOTOS),$(error name a folder of class folders: PHOTOS=...))

.venv-bench/.peers: benchmarks/requirements.txt $(KERNEL)
	$(MAKE) install VENV=.venv-bench
	scripts/system-packages.sh servers
	.venv-bench/bin/python -m pip install --quiet --requirement $<
	touch $@

# In the default editable mode, the clone's own folder would hide the package from programs beside it.
$(VENV)/.installed: $(KERNEL)
	scripts/system-packages.sh build
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable . --config-settings editable_mode=compat
	touch $@

$(VENV)/.tools: tests/requirements.txt | $(VENV)/.installed
	scripts/system-packages.sh writers
	$(PIP) --requirement $<
	touch $@

# uv installs these several GB in a third of pip's time. Chainer's setup needs a setuptools that has pkg_resources.
# Ultralytics would bring an OpenCV that needs a display's libraries, in place of Albumentations' own.
$(VENV)/.frameworks: tests/requirements-full.txt | $(VENV)/.tools
	scripts/system-packages.sh servers
	$(PIP) "uv>=0.13"
	$(UV_PIP) --requirement $< "setuptools<81" wheel
	$(UV_PIP) --no-build-isolation chainer==7.8.1
	$(UV_PIP) --no-deps ultralytics==8.4.190
	touch $@
