$(BUILD)/tests/ops/test_backbones $(BUILD)/tests/ops/test_blocks: \
	$(call objects,tests/ops/agreement.c tests/ptx/simulator.c tests/ptx/assembler.c)
