# make python               the package, in build/python; needs python3 and its venv module
# make python-test          its tests
# make python-lint          ruff on its files, and mypy on it
# make python-install-test  installs it from a wheel and from git, and runs the example
# make parity               compares Plait with PyTorch and others; ONLY=lars picks rows
# make published            the same for published weights, which it downloads (840 MB)

.PHONY: published python python-package python-test python-lint python-install-test parity

PYTHON ?= python3
PYTHON_TOOLS = $(BUILD)/python-tools
PYTHON_PACKAGE = $(BUILD)/python/plait
PARITY_ENV ?= $(BUILD)/parity
python-in = PYTHONPATH=$(abspath $(BUILD))/python PLAIT_BUILD=$(abspath $(BUILD)) \
	PLAIT_CACHE_DIR=$(TEST_CACHE) CUDA_VISIBLE_DEVICES= $1/bin/python

$(PYTHON_TOOLS)/ready: python/requirements.txt
	$(call show,PIP,$(@D)) $(PYTHON) -m venv $(@D) && \
		$(@D)/bin/pip install --quiet --no-compile -r $< && touch $@

$(PYTHON_PACKAGE)/_api.py: $(BUILD)/libplait.so $(PYTHON_TOOLS)/ready \
		$(wildcard python/plait/*.py python/tools/*.py include/plait/*.h)
	$(call show,GEN,$(@D)) rm -rf $(@D) && cp -R python/plait $(@D) && \
		$(PYTHON_TOOLS)/bin/python -B python/tools/generate.py $< $(@D) >/dev/null

python:
	+@$(submake) python-package

python-package: $(PYTHON_PACKAGE)/_api.py
	@:

python-test: python
	+@$(submake) sim
	@$(call python-in,$(PYTHON_TOOLS)) -m pytest python/tests -k '$(ONLY)'

python-lint: python
	@$(PYTHON_TOOLS)/bin/ruff check --quiet --no-cache python setup.py
	@$(PYTHON_TOOLS)/bin/ruff format --quiet --no-cache --diff python setup.py
	@MYPYPATH=$(BUILD)/python $(PYTHON_TOOLS)/bin/mypy --strict $(PYTHON_PACKAGE) python/tools

python-install-test: python $(PARITY_ENV)/ready
	@PLAIT_CACHE_DIR=$(TEST_CACHE) JOBS=$(JOBS) \
		python/tests/install.sh $(abspath $(BUILD)) $(abspath $(PARITY_ENV))/bin/python

$(PARITY_ENV)/ready: $(wildcard python/parity/*.txt) python/parity/environment.sh
	$(call show,ENV,$(@D)) PYTHON=$(PYTHON) python/parity/environment.sh $(@D) && touch $@

# The package's tests that need PyTorch run here too.
parity: python $(PARITY_ENV)/ready
	@$(call python-in,$(PARITY_ENV)) python/parity/run.py $(JOBS) '$(ONLY)'
	@$(if $(ONLY),:,$(call python-in,$(PARITY_ENV)) -m pytest python/tests/with_torch.py)

published: python $(PARITY_ENV)/ready
	@$(call python-in,$(PARITY_ENV)) python/parity/published.py '$(ONLY)'
