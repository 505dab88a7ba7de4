PTX_TESTS := $(filter $(BUILD)/tests/ptx/%,$(TESTS))
$(PTX_TESTS): $(call objects,$(filter-out tests/ptx/test_%,$(wildcard tests/ptx/*.c)))
$(PTX_TESTS): | $(BUILD)/sim/libcuda.so.1
