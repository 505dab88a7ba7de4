$(BUILD)/tests/ops/test_detectors: \
	$(call objects,tests/ops/agreement.c tests/ptx/simulator.c tests/ptx/assembler.c)
