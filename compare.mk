# `make compare` plays the runs of docs/measurements.md through llmlimit and through LiteLLM. CI does not run it.
# It needs Python 3.11 or later, and micromamba or else a redis-server on the PATH.

# Extra flags, such as COMPARE='-run conversations'.
COMPARE ?=
COMPARE_TOOLS ?= $(or $(TMPDIR),/tmp)/llmlimit-compare-$(shell id -u)

.PHONY: compare

compare: build $(COMPARE_TOOLS)/venv/installed $(if $(shell command -v micromamba),$(COMPARE_TOOLS)/redis/installed)
	PATH="$(COMPARE_TOOLS)/venv/bin:$(COMPARE_TOOLS)/redis/bin:$$PATH" go run -C e2e ./compare $(COMPARE)

$(COMPARE_TOOLS)/venv/installed: e2e/compare/requirements.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@

$(COMPARE_TOOLS)/redis/installed:
	micromamba create -q -y -p $(@D) -c conda-forge redis-server=8.8.0
	touch $@
