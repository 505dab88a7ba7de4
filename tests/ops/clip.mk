$(BUILD)/tests/ops/test_clip: \
	$(call objects,tests/ops/agreement.c tests/ptx/simulator.c tests/ptx/assembler.c)
