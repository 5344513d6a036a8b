# The oldest release that baton.torch supports, and the newest that it is known to work with.
TORCH_RELEASES ?= 2.7.1 2.16.0
TORCH_CACHE ?= $(HOME)/.cache/baton-torch

torch_python = $(TORCH_CACHE)/$(1)/bin/python
TORCH_ENVIRONMENT = PYTHONPYCACHEPREFIX=$(TORCH_CACHE)/bytecode PYTHONPATH=$(CURDIR)/python \
                    LD_LIBRARY_PATH=$(abspath $(BUILD))/lib TESTED_BUILD=$(abspath $(BUILD))

.PHONY: test-torch bench-torch

$(TORCH_CACHE)/%/installed:
	@scripts/install-packages python3-venv
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile torch==$* numpy
	touch $@

test-torch: all $(TORCH_RELEASES:%=$(TORCH_CACHE)/%/installed) ## Install two releases of PyTorch, and test baton.torch
	cd tests/torch $(foreach release,$(TORCH_RELEASES),&& $(TORCH_ENVIRONMENT) $(call torch_python,$(release)) -m unittest \
	  with_torch with_torch_libraries)

bench-torch: all $(TORCH_CACHE)/$(lastword $(TORCH_RELEASES))/installed ## Time baton.torch against Gloo
	$(TORCH_ENVIRONMENT) $(call torch_python,$(lastword $(TORCH_RELEASES))) bench/pytorch.py $(ARGUMENTS)
