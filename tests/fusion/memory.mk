$(BUILD)/tests/fusion/test_memory: TEST_LIBS += -Wl,--wrap=calloc
