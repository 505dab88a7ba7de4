.PHONY: abi abi-record

abi abi-record:
	@CC='$(CC)' tools/packages.sh abi
	+@$(submake) --silent $(BUILD)/plait python-package
	@$(call python-in,$(PYTHON_TOOLS)) -B python/tools/abi.py $(if $(filter abi,$@),check,record) $(BUILD)
