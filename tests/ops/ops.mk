$(filter $(BUILD)/tests/ops/%,$(TESTS)): $(call objects,tests/ops/example.c)
