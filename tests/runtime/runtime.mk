$(filter $(BUILD)/tests/runtime/%,$(TESTS)): $(call objects,tests/runtime/fixture.c)

# It counts the library's allocations, and makes them fail.
$(BUILD)/tests/runtime/test_memory: TEST_LIBS += \
	$(foreach name,malloc calloc aligned_alloc free mmap munmap,-Wl,--wrap=$(name))

$(BUILD)/tests/runtime/test_callback: $(call objects,tests/ptx/simulator.c) | $(BUILD)/sim/libcuda.so.1
$(BUILD)/tests/runtime/test_memory: $(call objects,tests/ptx/simulator.c) | $(BUILD)/sim/libcuda.so.1
$(BUILD)/tests/runtime/test_setup: $(call objects,tests/ptx/simulator.c) | $(BUILD)/sim/libcuda.so.1
