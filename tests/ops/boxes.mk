$(addprefix $(BUILD)/tests/ops/,test_boxes test_focal test_match test_nms): \
	$(call objects,tests/ops/agreement.c tests/ptx/simulator.c tests/ptx/assembler.c)
