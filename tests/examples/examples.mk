$(BUILD)/tests/examples/test_detection: \
	$(call objects,$(DETECTOR_PARTS) tests/train/files.c) | $(DETECTOR_PROGRAMS)
$(BUILD)/tests/examples/test_detection: TEST_LIBS += -lpng -lz
